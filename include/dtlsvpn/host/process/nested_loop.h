/* Keeps a few watchers running while a callback of their event loop waits in child_wait().
 *
 * A firewall change must have its result before its caller goes on, and a handover cannot wait for
 * that. So child_wait() runs the loop from inside, for the watchers that are added here. All other
 * events stay pending until the waiting callback has returned. An added watcher's callback must not
 * wait for a child itself, nor touch what another callback may have changed halfway. */
#pragma once

#include <ev.h>
#include <stdbool.h>

/* The control socket's callers, and the daemon's own few. */
enum { NESTED_CALLERS_MAX = 256, NESTED_WATCHERS_MAX = NESTED_CALLERS_MAX + 32 };

/* Any kind of watcher, active or not. Remove it before it is freed. */
void nested_loop_add(void *watcher);
void nested_loop_remove(const void *watcher);

/* Names the loop that the watchers belong to. With NULL, as at first, none is called. */
void nested_loop_set(struct ev_loop *loop);

/* Calls the watchers that are due, without waiting. False if there is no loop, or it is nested
 * already. */
bool nested_loop_run_once(void);

/* Whether the running callback was called by nested_loop_run_once(). */
bool nested_loop_is_running(void);
