/* Runs one ping session on a socket of its own. */
#pragma once

#include "statistics.h"

/* Pings the target in `stats`, and fills in the results. It stops early once `stop_fd` is readable
 * or standard output is gone. Fails only for a cause on this host. */
MUST_CHECK bool run_ping_session(struct statistics *stats, struct layers layers,
                                 const struct credentials *server, int stop_fd,
                                 struct error *error);
