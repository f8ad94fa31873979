/* The watchers that an event loop goes on serving while one of its callbacks waits for a child.
 *
 * All other events stay pending until that callback has returned. So an urgent watcher's callback
 * must not wait for a child itself, nor change what another callback may be in the middle of. */
#pragma once

#include <ev.h>
#include <stdbool.h>

/* Any kind of watcher, active or not. Remove it before it is freed. */
void urgent_add(void *watcher);
void urgent_remove(const void *watcher);

/* Names the loop that they belong to. With NULL, as at first, none is served. */
void urgent_set_loop(struct ev_loop *loop);

/* Calls those that are due. False if there is no loop. */
bool urgent_serve(void);

/* Whether the running callback was called by urgent_serve(). */
bool urgent_is_serving(void);
