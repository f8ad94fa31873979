/* Runs one probe on a socket of its own. */
#pragma once

#include "statistics.h"

/* Probes the tally's target, and fills the tally in. It stops early once `stop_fd` is readable or
 * standard output is gone. Fails only for a cause on this host. */
MUST_CHECK bool run_ping_session(struct statistics *statistics, struct layers layers,
                                 const struct credentials *server, int stop_fd,
                                 struct error *error);
