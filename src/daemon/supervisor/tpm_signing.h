/* Has the TPM sign for the worker, whose layer 1 has its key there. */
#pragma once

#include "supervisor.h"

/* Before the layers are sent. */
MUST_CHECK struct signing *signing_start(struct supervisor *supervisor, struct error *error);
/* Accepts NULL. */
void signing_stop(struct signing *signing);
