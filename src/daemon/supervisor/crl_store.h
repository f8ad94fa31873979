/* Keeps on a client's disk the newest CRL that a server has given it from each CA. */
#pragma once

#include "worker_process.h"

/* Starts zeroed. */
struct crl_store {
    struct span arriving; /* a CRL comes in parts */
};

/* Sends the stored CRLs to the worker: after TO_WORKER_START, so that it parses them without
 * privilege, and before it gets a socket. */
MUST_CHECK bool crl_store_load(struct worker_process *worker, const struct config *config,
                               struct error *error);

/* Takes a TO_SUPERVISOR_STORE_CRL. False if it is malformed. */
MUST_CHECK bool crl_store_take(struct crl_store *store, const struct config *config,
                               struct bytes request);

void crl_store_clear(struct crl_store *store);
