/* For a command that waits for one thing after another, while its watchers run. */
#pragma once

#include <ev.h>

/* Returns when a watcher has run, or after `max_wait`. */
void event_loop_run_once(struct ev_loop *loop, ev_tstamp max_wait);
