/* Runs one ping session on a socket of its own. */
#pragma once

#include "statistics.h"

struct ping_keys {
    struct layers layers;
    const struct credentials *server;
    const struct rotation *learned; /* or NULL */
};

/* Pings the target in `stats`, and fills in the results. It stops early once `stop_fd` is readable
 * or standard output is gone. Fails only for a cause on this host. */
MUST_CHECK bool run_ping_session(struct statistics *stats, const struct ping_keys *keys,
                                 int stop_fd, struct error *error);
