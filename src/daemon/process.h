/* What both of the daemon's processes do first. */
#pragma once

#include <ev.h>

/* Keeps a log that is stalled, closed or too large from stopping the process, and makes its event
 * loop. NULL on failure. */
struct ev_loop *process_begin(void);
/* One more, for another thread. */
struct ev_loop *process_new_loop(void);
