/* Collects a burst of events into one call of a timer. */
#pragma once

#include <ev.h>

/* Starts a one-shot timer. One that runs already keeps its deadline. */
static inline void timer_schedule(struct ev_loop *loop, ev_timer *timer, ev_tstamp seconds)
{
    if (ev_is_active(timer))
        return;
    ev_timer_set(timer, seconds, 0);
    ev_timer_start(loop, timer);
}
