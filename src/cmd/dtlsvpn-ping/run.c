/* The probe's host: one socket, one loop, and the handshake's jobs in line. */
#include "run.h"

#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/clock.h"
#include "dtlsvpn/host/fence.h"
#include "dtlsvpn/host/udp.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct run {
    struct tally *tally;
    struct probe *probe;
    struct job *job; /* that waits to be run */
    struct tunnel_host host;
    struct drops drops;
    struct udp_socket udp;
    struct udp_inbox *inbox;
    struct outbox outbox;
};

static void tell(void *context, const struct probe_event *event)
{
    tally_event(((struct run *)context)->tally, event, clock_now());
}

static void submit(void *context, struct job *job)
{
    ((struct run *)context)->job = job;
}

static void send_trains(void *context, const struct train *trains, size_t count)
{
    struct run *run = context;
    run->drops.count[DROP_SEND_FAILED] += udp_send(&run->udp, trains, count);
}

static void run_jobs(struct run *run)
{
    for (struct job *job; (job = run->job) != NULL;) {
        run->job = NULL;
        job_run(job);
        probe_finish_job(job, clock_now());
    }
}

static void receive(struct run *run)
{
    struct udp_batch batch = udp_receive(&run->udp, run->inbox);
    usec_t now = clock_now();
    for (size_t i = 0; i < batch.count; i++)
        probe_receive(run->probe, batch.trains[i].bytes, now); /* without GRO, one datagram */
    run_jobs(run);
    for (size_t i = 0; i < batch.too_big_count; i++) {
        tally_too_big(run->tally, batch.too_big[i].mtu);
        probe_hint_mtu(run->probe, batch.too_big[i].mtu, now);
    }
    if (batch.refused) {
        tally_port_closed(run->tally);
        probe_hint_refused(run->probe);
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
    const struct probe_outcome *outcome = probe_outcome(run->probe);
    run_jobs(run);
    for (;;) {
        usec_t deadline = probe_advance(run->probe, clock_now());
        outbox_flush(&run->outbox);
        if (outcome->state != PROBE_UNDER_WAY || !wait_until(run, stop_fd, deadline))
            break;
        receive(run);
    }
    run->tally->outcome = *outcome;
}

static bool start(struct run *run, struct layers layers, const struct credentials *server)
{
    const struct options *options = run->tally->options;
    const struct uplink *uplink = &run->tally->target->uplink;
    run->outbox.sink = send_trains;
    run->outbox.context = run;
    run->host = (struct tunnel_host){.context = run,
                                     .outbox = &run->outbox,
                                     .drops = &run->drops,
                                     .random = entropy_source(),
                                     .submit = submit};
    struct probe_options plan = {.layers = layers,
                                 .server = *server,
                                 .flow = {.local = run->udp.local, .remote = uplink->remote},
                                 .link_mtu = uplink->mtu,
                                 .count = options->count,
                                 .interval = options->interval,
                                 .timeout = options->timeout,
                                 .size = options->size,
                                 .search = options->pmtu,
                                 .tell = tell};
    run->inbox = udp_inbox_new();
    run->probe = run->inbox ? probe_new(&run->host, &plan, clock_now()) : NULL;
    return run->probe != NULL;
}

bool run_probe(struct tally *tally, struct layers layers, const struct credentials *server,
               int stop_fd, struct error *error)
{
    const struct uplink *uplink = &tally->target->uplink;
    if (tally->options->size > uplink->mtu)
        return fail_usage(error, "-s %u: the MTU of %s is %u, and heartbeats are never fragmented",
                          tally->options->size, uplink->name, uplink->mtu);
    struct run run = {.tally = tally};
    struct endpoint local;
    int fd;
    /* Whoever names a link and may set the mark gets past a full tunnel and a kill switch. */
    bool direct =
        tally->options->interface &&
        udp_connect_marked(uplink->index, FENCE_MARK, &uplink->remote, &fd, &local, error);
    if (!direct && !udp_connect(uplink->index, &uplink->remote, &fd, &local, error))
        return false;
    udp_adopt(&run.udp, fd, 0, false, false);
    tally_heading(tally);

    bool started = start(&run, layers, server);
    if (started)
        loop(&run, stop_fd);
    probe_free(run.probe);
    outbox_flush(&run.outbox);
    udp_inbox_free(run.inbox);
    close(fd);
    return started || fail(error, "out of memory");
}
