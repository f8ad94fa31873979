/* A timer that trouble starts and a connection stops. It speaks once for each outage, and once an
 * hour at most. */
#include "doctor_hint.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/clock.h"

static const ev_tstamp patience_seconds = 5;

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct doctor_hint *hint = timer->data;
    hint->given = true;
    hint->given_at = clock_now();
    if (!hint->is_server)
        log_line("traffic does not flow; `dtlsvpn doctor` looks for the cause");
    else if (!hint->has_flowed)
        log_line("no client has connected yet; if one is trying, `dtlsvpn doctor` looks for the "
                 "cause, here and on the client");
    else
        log_line("a client's traffic does not flow; `dtlsvpn doctor` looks for the cause, here and "
                 "on the client");
}

static void begin_waiting(struct doctor_hint *hint)
{
    if (hint->given || ev_is_active(&hint->timer) ||
        (hint->given_at != 0 && clock_now() < hint->given_at + HOUR))
        return;
    ev_timer_set(&hint->timer, patience_seconds, 0);
    ev_timer_start(hint->loop, &hint->timer);
}

void doctor_hint_start(struct doctor_hint *hint, struct ev_loop *loop, bool is_server)
{
    hint->loop = loop;
    hint->is_server = is_server;
    ev_init(&hint->timer, on_timer);
    hint->timer.data = hint;
    begin_waiting(hint);
}

/* A client that leaves is no trouble to a server, and nor is a stranger. */
void doctor_hint_take_event(struct doctor_hint *hint, const struct event *event)
{
    if (event->kind == EVENT_CONNECTED || event->kind == EVENT_RESUMED) {
        hint->has_flowed = true;
        hint->given = false;
        ev_timer_stop(hint->loop, &hint->timer);
    } else if (event->kind == EVENT_STALLED ||
               (event->kind == EVENT_DISCONNECTED && !hint->is_server)) {
        begin_waiting(hint);
    }
}
