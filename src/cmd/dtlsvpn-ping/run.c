/* The I/O of a ping session: one socket and one poll loop, which also runs the handshake's jobs. */
#include "run.h"

#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/io/tcp.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/mark.h"
#include "dtlsvpn/host/netlink/return_route.h"
#include "dtlsvpn/packet/framing.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct run {
    struct statistics *stats;
    struct ping_session *session;
    struct job *job; /* that waits to be run */
    struct tunnel_io io;
    struct drops drops;
    struct outbox outbox;
    int fd;
    uint16_t port;
    int stop_fd;
    /* Over UDP */
    struct udp_socket udp;
    struct udp_inbox *inbox;
    /* Over TCP */
    struct tcp_stream *stream;
    struct tcp_stream_memory *memory;
};

static void on_event(void *context, const struct ping_session_event *event)
{
    statistics_event(((struct run *)context)->stats, event, clock_now());
}

static void submit(void *context, struct job *job)
{
    ((struct run *)context)->job = job;
}

static void send_batches(void *context, const struct gso_batch *batches, size_t count)
{
    struct run *run = context;
    run->drops.count[DROP_SEND_FAILED] +=
        run->stream ? tcp_stream_send(run->stream, run->memory, batches, count)
                    : udp_send(&run->udp, batches, count);
}

static void run_jobs(struct run *run)
{
    for (struct job *job; (job = run->job) != NULL;) {
        run->job = NULL;
        job_run(job);
        ping_session_finish_job(job, clock_now());
    }
}

static void receive_udp(struct run *run)
{
    struct udp_received received = udp_receive(&run->udp, run->inbox);
    usec_t now = clock_now();
    for (size_t i = 0; i < received.count; i++) /* without GRO, each batch is one datagram */
        ping_session_receive(run->session, received.batches[i].bytes, now);
    run_jobs(run);
    for (size_t i = 0; i < received.too_big_count; i++) {
        statistics_too_big(run->stats, received.too_big[i].mtu);
        ping_session_hint_mtu(run->session, received.too_big[i].mtu, now);
    }
    if (received.refused) {
        statistics_port_closed(run->stats);
        ping_session_hint_refused(run->session);
    }
}

static void receive_tcp(struct run *run)
{
    tcp_stream_advance(run->stream);
    struct span frames = tcp_stream_receive(run->stream, run->memory), datagram;
    usec_t now = clock_now();
    while (frame_read(&frames, &datagram) == FRAME_WHOLE)
        ping_session_receive(run->session, datagram, now);
    run_jobs(run);
}

/* False if it is time to stop. */
static bool wait_until(const struct run *run, usec_t deadline)
{
    bool writes = run->stream && tcp_stream_wants_write(run->stream);
    struct pollfd fds[] = {{.fd = run->stop_fd, .events = POLLIN},
                           {.fd = run->fd, .events = writes ? POLLIN | POLLOUT : POLLIN}};
    usec_t now = clock_now();
    usec_t left = earlier(later(deadline, now) - now, HOUR);
    struct timespec timeout = {(time_t)(left / SECOND), (long)(left % SECOND * 1000)};
    ppoll(fds, COUNT_OF(fds), &timeout, NULL);
    return fds[0].revents == 0 && !ferror(stdout);
}

static void record_problem(struct statistics *stats, bool closed, const char *problem)
{
    stats->stream.closed = closed;
    snprintf(stats->stream.problem, sizeof stats->stream.problem, "%s", problem);
}

static bool stream_has_closed(const struct run *run)
{
    return run->stream && tcp_stream_state(run->stream) == TCP_STREAM_CLOSED;
}

static void loop(struct run *run)
{
    const struct ping_session_outcome *outcome = ping_session_outcome(run->session);
    run_jobs(run);
    for (;;) {
        usec_t deadline = ping_session_advance(run->session, clock_now());
        outbox_flush(&run->outbox);
        /* Only now, since an alert ahead of the stream's end says more than the end does. */
        if (stream_has_closed(run) &&
            (outcome->state == PING_UNDER_WAY || outcome->state == PING_NOT_DTLS)) {
            record_problem(run->stats, true, tcp_stream_problem(run->stream));
            ping_session_stream_closed(run->session);
        }
        if (outcome->state != PING_UNDER_WAY || !wait_until(run, deadline))
            break;
        if (run->stream)
            receive_tcp(run);
        else
            receive_udp(run);
    }
    run->stats->outcome = *outcome;
}

static bool ping(struct run *run, struct flow flow, const struct ping_keys *keys)
{
    const struct options *options = run->stats->options;
    const struct uplink *uplink = &run->stats->target->uplink;
    run->outbox.sink = send_batches;
    run->outbox.context = run;
    enum library outermost = dtls_context_library(keys->layers.contexts[0]);
    run->io = (struct tunnel_io){.context = run,
                                 .outbox = &run->outbox,
                                 .drops = &run->drops,
                                 .random = entropy_source_of(outermost),
                                 .submit = submit};
    struct ping_session_options plan = {.layers = keys->layers,
                                        .server = *keys->server,
                                        .learned = keys->learned,
                                        .flow = flow,
                                        .link_mtu = uplink->mtu,
                                        .count = options->count,
                                        .interval = options->interval,
                                        .timeout = options->timeout,
                                        .size = options->size,
                                        .search = options->pmtu,
                                        .notify = on_event};
    run->session = ping_session_new(&run->io, &plan, clock_now());
    if (!run->session)
        return false;
    loop(run);
    ping_session_free(run->session);
    outbox_flush(&run->outbox);
    return true;
}

static int open_bound(const struct target *target, uint32_t mark, uint16_t *port)
{
    const struct uplink *uplink = &target->uplink;
    return target->tcp ? tcp_open(uplink->index, mark, &uplink->local, 0, port)
                       : udp_open(uplink->index, mark, &uplink->local, port);
}

/* With -I and the privilege to set the mark, the socket bypasses a full tunnel and a kill switch.
 * Without that privilege, it goes unmarked, and has no return route for rp_filter. */
static bool open_socket(struct run *run, struct error *error)
{
    struct statistics *stats = run->stats;
    const struct target *target = stats->target;
    const struct uplink *uplink = &target->uplink;
    uint32_t mark = stats->options->interface ? MARK_BYPASS : 0;
    run->fd = open_bound(target, mark, &run->port);
    if (run->fd < 0)
        run->fd = open_bound(target, 0, &run->port);
    if (run->fd < 0)
        return fail(error, "cannot open a socket to %s: %m", endpoint_text(&uplink->remote).text);
    struct error ignored;
    if (stats->options->interface || target->not_preferred || uplink->steered)
        stats->has_return_route = target->tcp ? return_route_set_tcp(uplink, run->port, &ignored)
                                              : return_route_set(uplink, run->port, &ignored);
    return true;
}

static void remove_return_route(const struct run *run)
{
    const struct target *target = run->stats->target;
    if (run->stats->has_return_route && target->tcp)
        return_route_remove_tcp(&target->uplink, run->port);
    else if (run->stats->has_return_route)
        return_route_remove(&target->uplink, run->port);
}

static bool run_over_udp(struct run *run, const struct ping_keys *keys, struct error *error)
{
    const struct options *options = run->stats->options;
    const struct uplink *uplink = &run->stats->target->uplink;
    if (options->size > uplink->mtu)
        return fail_usage(error, "-s %u: the MTU of %s is %u, and heartbeats are never fragmented",
                          options->size, uplink->name, uplink->mtu);
    if (!open_socket(run, error))
        return false;
    if (!udp_connect(run->fd, &uplink->remote)) {
        close_keeping_errno(run->fd);
        return fail(error, "cannot open a socket to %s: %m", endpoint_text(&uplink->remote).text);
    }
    udp_adopt(&run->udp, run->fd, 0, false, false);
    statistics_heading(run->stats);

    struct flow flow = {.local = run->udp.local, .remote = uplink->remote};
    run->inbox = udp_inbox_new();
    bool done = run->inbox && ping(run, flow, keys);
    udp_inbox_free(run->inbox);
    close(run->fd);
    return done || fail(error, "out of memory");
}

/* Waits for the SYN's answer, the proxy's and that of TLS, for -W each. False unless it opens. */
static bool open_stream(struct run *run)
{
    struct statistics *stats = run->stats;
    usec_t deadline = clock_now() + stats->options->timeout;
    while (wait_until(run, deadline)) {
        tcp_stream_advance(run->stream);
        bool closed = stream_has_closed(run);
        enum tcp_stream_state state = tcp_stream_state(run->stream);
        /* One call can both connect and fail in TLS. */
        if (closed && !target_has_proxy(stats->target) && tcp_stream_flow(run->stream).remote.port)
            stats->stream.reached = TCP_STREAM_HANDSHAKING;
        if (!closed && state != stats->stream.reached) {
            stats->stream.reached = state;
            deadline = clock_now() + stats->options->timeout;
        } else if (closed || clock_now() >= deadline) {
            record_problem(stats, closed, tcp_stream_problem(run->stream));
            stats->outcome.state = PING_NO_ANSWER;
            return false;
        }
        if (state == TCP_STREAM_OPEN)
            return true;
    }
    return false;
}

/* Takes over the socket. NULL without memory. */
static struct tcp_stream *new_stream(int fd, SSL_CTX *tls, const struct target *target)
{
    const struct config_tcp *tcp = target->tcp;
    struct http_connect request = {.port = target->server->ports[TRANSPORT_TCP],
                                   .credentials = tcp->proxy_credentials};
    snprintf(request.host, sizeof request.host, "%s", target->server->name);
    return tcp_stream_connect(fd, tls, target->server->sni,
                              target_has_proxy(target) ? &request : NULL);
}

static bool run_over_tcp(struct run *run, SSL_CTX *tls, const struct ping_keys *keys,
                         struct error *error)
{
    const struct uplink *uplink = &run->stats->target->uplink;
    if (!open_socket(run, error))
        return false;
    statistics_heading(run->stats);
    if (!tcp_connect(run->fd, &uplink->remote)) {
        record_problem(run->stats, true, strerror(errno));
        run->stats->outcome.state = PING_NO_ANSWER;
        close(run->fd);
        return true;
    }

    run->stream = new_stream(run->fd, tls, run->stats->target);
    run->memory = malloc(sizeof *run->memory);
    bool done = run->stream && run->memory &&
                (!open_stream(run) || ping(run, tcp_stream_flow(run->stream), keys));
    tcp_stream_free(run->stream);
    free(run->memory);
    return done || fail(error, "out of memory");
}

bool run_ping_session(struct statistics *stats, const struct ping_keys *keys, int stop_fd,
                      struct error *error)
{
    struct run run = {.stats = stats, .stop_fd = stop_fd};
    bool done;
    if (stats->target->tcp) {
        SSL_CTX *tls = tls_context_new(false, error);
        done = tls && run_over_tcp(&run, tls, keys, error);
        SSL_CTX_free(tls);
    } else {
        done = run_over_udp(&run, keys, error);
    }
    remove_return_route(&run);
    return done;
}
