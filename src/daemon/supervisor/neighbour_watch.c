/* Follows the default gateways in the kernel's neighbour table. */
#include "neighbour_watch.h"

#include "timer.h"

#include "daemon/ipc_portal.h"

#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/netlink/neighbours.h"

#include <stdlib.h>
#include <unistd.h>

/* On a router, the table changes all the time. */
static const ev_tstamp settle_seconds = 0.25;

struct neighbour_watch {
    struct worker_process *worker;
    const struct uplink_policy *policy;
    struct uplink_list links;
    ev_io announcements;
    ev_timer report;
};

static void report(const struct neighbour_watch *watch)
{
    struct ipc_gateway gateways[PATHS_MAX];
    memset(gateways, 0, sizeof gateways); /* padding too */
    size_t count = 0;
    for (size_t i = 0; i < watch->links.count; i++) {
        const struct uplink *link = &watch->links.items[i];
        if (link->gateway.version == 0 || !link->carrier)
            continue;
        struct ipc_gateway *gateway = &gateways[count++];
        usec_t silence = neighbour_silence(link->index, &link->gateway), now = clock_now();
        memcpy(gateway->link, link->name, sizeof gateway->link);
        gateway->ip = link->gateway;
        gateway->answered_at = silence == NEVER ? 0 : now - earlier(silence, now - 1);
    }
    worker_process_send(watch->worker, TO_WORKER_GATEWAYS, gateways, count * sizeof *gateways, -1);
}

static void on_report(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct neighbour_watch *watch = timer->data;
    neighbours_drain(watch->announcements.fd);
    ev_io_start(loop, &watch->announcements);
    report(watch);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct neighbour_watch *watch = watcher->data;
    ev_io_stop(loop, watcher);
    timer_schedule(loop, &watch->report, settle_seconds);
}

void neighbour_watch_review(struct neighbour_watch *watch)
{
    uplinks_find_default(watch->policy, &watch->links);
    report(watch);
}

bool neighbour_watch_take_probe(const struct neighbour_watch *watch, struct bytes request)
{
    if (request.size != IFNAMSIZ)
        return false;
    for (size_t i = 0; i < watch->links.count; i++) {
        const struct uplink *link = &watch->links.items[i];
        if (link->gateway.version != 0 &&
            strncmp(link->name, (const char *)request.data, IFNAMSIZ) == 0)
            neighbour_probe(link->index, &link->gateway);
    }
    return true;
}

struct neighbour_watch *neighbour_watch_start(struct worker_process *worker,
                                              const struct uplink_policy *policy,
                                              struct error *error)
{
    int fd = neighbours_watch(error);
    if (fd < 0)
        return NULL;
    struct neighbour_watch *watch = malloc(sizeof *watch);
    if (!watch) {
        close(fd);
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    *watch = (struct neighbour_watch){.worker = worker, .policy = policy};
    ev_io_init(&watch->announcements, on_announcement, fd, EV_READ);
    ev_init(&watch->report, on_report);
    watch->announcements.data = watch->report.data = watch;
    ev_io_start(worker->loop, &watch->announcements);
    neighbour_watch_review(watch);
    return watch;
}

void neighbour_watch_stop(struct neighbour_watch *watch)
{
    if (!watch)
        return;
    ev_timer_stop(watch->worker->loop, &watch->report);
    ev_io_stop(watch->worker->loop, &watch->announcements);
    close(watch->announcements.fd);
    free(watch);
}
