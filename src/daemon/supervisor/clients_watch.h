/* Has a server reload when its clients folder changes. */
#pragma once

#include "supervisor.h"

/* NULL without memory. */
struct clients_watch *clients_watch_new(struct supervisor *supervisor);
/* The supervisor has a new config. */
void clients_watch_follow(struct clients_watch *watch);
/* Accepts NULL. */
void clients_watch_free(struct clients_watch *watch);
