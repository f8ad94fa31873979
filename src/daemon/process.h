/* What both of the daemon's processes do first. */
#pragma once

#include <ev.h>

/* Keeps a log that is stalled, closed or too large from stopping the process, and makes its event
 * loop. NULL on failure. */
struct ev_loop *process_begin(void);
/* One more, on one of libev's backends, or with 0 on the best. */
struct ev_loop *process_new_loop(unsigned backend);
