/* libev has no timeout but a timer. */
#include "event_loop.h"

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)timer, (void)events;
}

void event_loop_run_once(struct ev_loop *loop, ev_tstamp max_wait)
{
    ev_timer timeout;
    ev_timer_init(&timeout, on_timeout, max_wait, 0);
    ev_timer_start(loop, &timeout);
    ev_run(loop, EVRUN_ONCE);
    ev_timer_stop(loop, &timeout);
}
