/* Has libev collect events without calling anyone, and picks ours from among them. */
#include "dtlsvpn/host/process/urgent.h"

#include <assert.h>
#include <stddef.h>

enum { WATCHERS_MAX = 64 };

static void *watchers[WATCHERS_MAX]; /* NULL for a free place */
static struct ev_loop *their_loop;
static bool serving;

void urgent_add(void *watcher)
{
    size_t place = 0;
    while (place < WATCHERS_MAX && watchers[place])
        place++;
    assert(place < WATCHERS_MAX);
    watchers[place] = watcher;
}

void urgent_remove(const void *watcher)
{
    for (size_t i = 0; i < WATCHERS_MAX; i++)
        if (watchers[i] == watcher)
            watchers[i] = NULL;
}

void urgent_set_loop(struct ev_loop *loop)
{
    their_loop = loop;
}

static void leave_pending(struct ev_loop *loop)
{
    (void)loop;
}

bool urgent_serve(void)
{
    if (!their_loop || serving)
        return false;
    ev_set_invoke_pending_cb(their_loop, leave_pending);
    ev_run(their_loop, EVRUN_NOWAIT);
    ev_set_invoke_pending_cb(their_loop, ev_invoke_pending);
    serving = true;
    for (size_t i = 0; i < WATCHERS_MAX; i++) {
        int events = watchers[i] ? ev_clear_pending(their_loop, watchers[i]) : 0;
        if (events != 0)
            ev_invoke(their_loop, watchers[i], events);
    }
    serving = false;
    return true;
}

bool urgent_is_serving(void)
{
    return serving;
}
