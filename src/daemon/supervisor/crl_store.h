/* Keeps on a client's disk the newest CRL that a server has given it from each CA. */
#pragma once

#include "dtlsvpn/config/config.h"

struct supervisor;

/* Starts zeroed. */
struct crl_store {
    struct span arriving; /* a CRL comes in parts */
};

/* Hands the kept ones to the worker, which must have given up its privilege and have no socket. */
MUST_CHECK bool crl_store_load(struct supervisor *supervisor, struct error *error);

/* Takes a REQUEST_KEEP_CRL. False if it is malformed. */
MUST_CHECK bool crl_store_take(struct crl_store *store, const struct config *config,
                               struct bytes request);

void crl_store_clear(struct crl_store *store);
