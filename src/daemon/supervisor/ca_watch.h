/* Keeps the worker's authorities and CRLs current, and warns before anything expires. */
#pragma once

#include "supervisor.h"

/* The worker has the layers of the supervisor's config. NULL without memory. */
MUST_CHECK struct trust_watch *trust_watch_start(struct supervisor *supervisor);
/* The supervisor has a new config. */
void trust_watch_reload(struct trust_watch *watch);
/* Accepts NULL. */
void trust_watch_stop(struct trust_watch *watch);
