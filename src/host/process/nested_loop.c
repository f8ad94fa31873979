/* Has libev collect events without calling any watcher, and then calls only the added ones. */
#include "dtlsvpn/host/process/nested_loop.h"

#include <assert.h>
#include <stddef.h>

static void *watchers[NESTED_WATCHERS_MAX]; /* NULL for a free slot */
static struct ev_loop *outer_loop;
static bool running;

void nested_loop_add(void *watcher)
{
    size_t slot = 0;
    while (slot < NESTED_WATCHERS_MAX && watchers[slot])
        slot++;
    assert(slot < NESTED_WATCHERS_MAX);
    watchers[slot] = watcher;
}

void nested_loop_remove(const void *watcher)
{
    for (size_t i = 0; i < NESTED_WATCHERS_MAX; i++)
        if (watchers[i] == watcher)
            watchers[i] = NULL;
}

void nested_loop_set(struct ev_loop *loop)
{
    outer_loop = loop;
}

static void leave_pending(struct ev_loop *loop)
{
    (void)loop;
}

bool nested_loop_run_once(void)
{
    if (!outer_loop || running)
        return false;
    ev_set_invoke_pending_cb(outer_loop, leave_pending);
    ev_run(outer_loop, EVRUN_NOWAIT);
    ev_set_invoke_pending_cb(outer_loop, ev_invoke_pending);
    running = true;
    for (size_t i = 0; i < NESTED_WATCHERS_MAX; i++) {
        int events = watchers[i] ? ev_clear_pending(outer_loop, watchers[i]) : 0;
        if (events != 0)
            ev_invoke(outer_loop, watchers[i], events);
    }
    running = false;
    return true;
}

bool nested_loop_is_running(void)
{
    return running;
}
