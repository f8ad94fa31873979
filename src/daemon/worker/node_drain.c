/* Has the server send its clients away, and looks now and then whether they have gone. */
#include "node_drain.h"

#include "dtlsvpn/base/log.h"

static const ev_tstamp check_seconds = 0.1;

static void on_check(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    const struct node_drain *drain = timer->data;
    data_threads_hold(drain->threads);
    size_t left = server_undrained_count(drain->server);
    data_threads_release(drain->threads);
    if (left > 0 && clock_now() < drain->ends_at)
        return;
    if (left > 0)
        log_line("%zu client%s not found another node in time", left,
                 left == 1 ? " has" : "s have");
    ev_timer_stop(loop, timer);
    ev_break(loop, EVBREAK_ALL);
}

void node_drain_start(struct node_drain *drain, struct io_loop *io_loop,
                      struct tcp_listener *listener, struct data_threads *threads)
{
    usec_t now = clock_now();
    *drain = (struct node_drain){.server = io_loop->server, .threads = threads};
    data_threads_hold(threads);
    size_t count = server_undrained_count(drain->server);
    drain->ends_at = now + server_drain(drain->server, now);
    data_threads_release(threads);
    if (count > 0)
        log_line("draining: sending %zu client%s to other nodes", count, count == 1 ? "" : "s");
    tcp_listener_close_sockets(listener);
    ev_timer_init(&drain->check, on_check, 0, check_seconds);
    drain->check.data = drain;
    ev_timer_start(io_loop->runtime->loop, &drain->check);
}
