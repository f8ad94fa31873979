/* The I/O of a ping session: one socket and one poll loop, which also runs the handshake's jobs. */
#include "run.h"

#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/io/udp.h"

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
    struct udp_socket udp;
    struct udp_inbox *inbox;
    struct outbox outbox;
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
    run->drops.count[DROP_SEND_FAILED] += udp_send(&run->udp, batches, count);
}

static void run_jobs(struct run *run)
{
    for (struct job *job; (job = run->job) != NULL;) {
        run->job = NULL;
        job_run(job);
        ping_session_finish_job(job, clock_now());
    }
}

static void receive(struct run *run)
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

/* False if it is time to stop. */
static bool wait_until(const struct run *run, int stop_fd, usec_t deadline)
{
    struct pollfd fds[] = {{.fd = stop_fd, .events = POLLIN},
                           {.fd = run->udp.fd, .events = POLLIN}};
    usec_t now = clock_now();
    usec_t left = earlier(later(deadline, now) - now, HOUR);
    struct timespec timeout = {(time_t)(left / SECOND), (long)(left % SECOND * 1000)};
    ppoll(fds, COUNT_OF(fds), &timeout, NULL);
    return fds[0].revents == 0 && !ferror(stdout);
}

static void loop(struct run *run, int stop_fd)
{
    const struct ping_session_outcome *outcome = ping_session_outcome(run->session);
    run_jobs(run);
    for (;;) {
        usec_t deadline = ping_session_advance(run->session, clock_now());
        outbox_flush(&run->outbox);
        if (outcome->state != PING_UNDER_WAY || !wait_until(run, stop_fd, deadline))
            break;
        receive(run);
    }
    run->stats->outcome = *outcome;
}

static bool start(struct run *run, struct layers layers, const struct credentials *server)
{
    const struct options *options = run->stats->options;
    const struct uplink *uplink = &run->stats->target->uplink;
    run->outbox.sink = send_batches;
    run->outbox.context = run;
    run->io = (struct tunnel_io){.context = run,
                                 .outbox = &run->outbox,
                                 .drops = &run->drops,
                                 .random = entropy_source(),
                                 .submit = submit};
    struct ping_session_options plan = {.layers = layers,
                                        .server = *server,
                                        .flow = {.local = run->udp.local, .remote = uplink->remote},
                                        .link_mtu = uplink->mtu,
                                        .count = options->count,
                                        .interval = options->interval,
                                        .timeout = options->timeout,
                                        .size = options->size,
                                        .search = options->pmtu,
                                        .notify = on_event};
    run->inbox = udp_inbox_new();
    run->session = run->inbox ? ping_session_new(&run->io, &plan, clock_now()) : NULL;
    return run->session != NULL;
}

bool run_ping_session(struct statistics *stats, struct layers layers,
                      const struct credentials *server, int stop_fd, struct error *error)
{
    const struct uplink *uplink = &stats->target->uplink;
    if (stats->options->size > uplink->mtu)
        return fail_usage(error, "-s %u: the MTU of %s is %u, and heartbeats are never fragmented",
                          stats->options->size, uplink->name, uplink->mtu);
    struct run run = {.stats = stats};
    struct endpoint local;
    int fd;
    /* With -I and the privilege to set the mark, the socket bypasses a full tunnel and a kill
     * switch. */
    bool direct =
        stats->options->interface &&
        udp_connect_marked(uplink->index, LEAK_FILTER_MARK, &uplink->remote, &fd, &local, error);
    if (!direct && !udp_connect(uplink->index, &uplink->remote, &fd, &local, error))
        return false;
    udp_adopt(&run.udp, fd, 0, false, false);
    statistics_heading(stats);

    bool started = start(&run, layers, server);
    if (started)
        loop(&run, stop_fd);
    ping_session_free(run.session);
    outbox_flush(&run.outbox);
    udp_inbox_free(run.inbox);
    close(fd);
    return started || fail(error, "out of memory");
}
