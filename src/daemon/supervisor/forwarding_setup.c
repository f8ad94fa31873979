/* Holds the plan, and applies it again after each change of the host that bears on it. */
#include "forwarder.h"

#include "timer.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"
#include "dtlsvpn/host/netlink/local_networks.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Short, since a program that has just turned forwarding on waits for our filter to go. */
static const ev_tstamp settle_seconds = 0.2;
static const ev_tstamp retry_seconds = 10;

enum { DRAIN_MAX = 4096 };

struct forwarder {
    struct ev_loop *loop;
    const bool *stopping;
    struct forwarding *forwarding;
    struct forwarding_plan plan;
    struct prefix subnets[ROUTES_MAX];
    unsigned subnet_links[LOCAL_NETWORKS_MAX];
    bool stale; /* the host may no longer match the plan */
    bool failed;
    ev_io sysctls;
    ev_io routes; /* only with subnets */
    ev_io firewall;
    ev_timer upkeep;
};

/* A failed try changes things and puts them back, which must not set off the next at once. */
static void schedule_upkeep(struct forwarder *forwarder)
{
    if (forwarder->plan.ipv4 || forwarder->plan.ipv6)
        timer_schedule(forwarder->loop, &forwarder->upkeep,
                       forwarder->failed ? retry_seconds : settle_seconds);
}

static void find_subnet_links(struct forwarder *forwarder)
{
    struct forwarding_plan *plan = &forwarder->plan;
    struct local_networks_query query = {.tunnel_index = plan->tunnel_index,
                                         .subnets = plan->subnets,
                                         .subnet_count = plan->subnet_count};
    struct local_networks local_networks;
    struct error ignored;
    if (plan->subnet_count == 0 || !local_networks_find(&query, &local_networks, &ignored))
        return;
    forwarder->stale |= plan->subnet_link_count != local_networks.network_count;
    plan->subnet_link_count = local_networks.network_count;
    for (size_t i = 0; i < local_networks.network_count; i++) {
        forwarder->stale |= forwarder->subnet_links[i] != local_networks.networks[i].index;
        forwarder->subnet_links[i] = local_networks.networks[i].index;
    }
}

static bool apply(struct forwarder *forwarder, struct error *error)
{
    ev_timer_stop(forwarder->loop, &forwarder->upkeep);
    find_subnet_links(forwarder);
    if (!forwarder->stale)
        return true;
    forwarder->failed = !forwarding_set(forwarder->forwarding, &forwarder->plan, error);
    forwarder->stale = forwarder->failed;
    if (forwarder->failed)
        schedule_upkeep(forwarder);
    return !forwarder->failed;
}

static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct forwarder *forwarder = timer->data;
    bool had_failed = forwarder->failed;
    struct error error;
    if (!*forwarder->stopping && !apply(forwarder, &error) && !had_failed)
        error_report(&error);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct forwarder *forwarder = watcher->data;
    for (int count = 0; count < DRAIN_MAX; count++)
        if (recv(watcher->fd, NULL, 0, 0) < 0 && errno != ENOBUFS)
            break;
    forwarder->stale |= watcher == &forwarder->sysctls;
    schedule_upkeep(forwarder);
}

static void on_firewall(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct forwarder *forwarder = watcher->data;
    if (!ruleset_has_changed(watcher->fd))
        return;
    forwarder->stale = true;
    schedule_upkeep(forwarder);
}

static void watch(struct forwarder *forwarder, ev_io *watcher, int fd)
{
    ev_io_set(watcher, fd, EV_READ);
    watcher->data = forwarder;
    if (fd >= 0)
        ev_io_start(forwarder->loop, watcher);
}

static void stop_watching(const struct forwarder *forwarder, ev_io *watcher)
{
    if (!ev_is_active(watcher))
        return;
    ev_io_stop(forwarder->loop, watcher);
    close(watcher->fd);
}

bool forwarder_set_versions(struct forwarder *forwarder, bool ipv4, bool ipv6, struct error *error)
{
    if ((ipv4 || ipv6) && !ev_is_active(&forwarder->sysctls))
        watch(forwarder, &forwarder->sysctls, forwarding_watch_sysctls());
    if ((ipv4 || ipv6) && !ev_is_active(&forwarder->firewall))
        watch(forwarder, &forwarder->firewall, ruleset_watch());
    forwarder->plan.ipv4 = ipv4;
    forwarder->plan.ipv6 = ipv6;
    forwarder->stale = true;
    return apply(forwarder, error);
}

void forwarder_set_subnets(struct forwarder *forwarder, const struct prefix *subnets, size_t count)
{
    assert(count <= COUNT_OF(forwarder->subnets));
    bool ipv4 = false;
    bool ipv6 = false;
    for (size_t i = 0; i < count; i++) {
        forwarder->subnets[i] = subnets[i];
        ipv4 |= subnets[i].ip.version == 4;
        ipv6 |= subnets[i].ip.version == 6;
    }
    forwarder->plan.subnet_count = count;
    if (count > 0 && !ev_is_active(&forwarder->routes))
        watch(forwarder, &forwarder->routes, forwarding_watch_routes());
    struct error error;
    if (!forwarder_set_versions(forwarder, ipv4, ipv6, &error))
        log_line("warning: the subnets behind this client are cut off: %s", error.message);
}

bool forwarder_is_on(const struct forwarder *forwarder, uint16_t version)
{
    return forwarding_is_on(forwarder->forwarding, version);
}

struct forwarder *forwarder_new(struct ev_loop *loop, unsigned tunnel_index, const bool *stopping,
                                struct error *error)
{
    struct forwarder *forwarder = calloc(1, sizeof *forwarder);
    if (forwarder)
        forwarder->forwarding = forwarding_new();
    if (!forwarder || !forwarder->forwarding) {
        free(forwarder);
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    forwarder->loop = loop;
    forwarder->stopping = stopping;
    forwarder->plan = (struct forwarding_plan){.tunnel_index = tunnel_index,
                                               .subnets = forwarder->subnets,
                                               .subnet_links = forwarder->subnet_links};
    ev_init(&forwarder->sysctls, on_announcement);
    ev_init(&forwarder->routes, on_announcement);
    ev_init(&forwarder->firewall, on_firewall);
    ev_init(&forwarder->upkeep, on_upkeep);
    forwarder->upkeep.data = forwarder;
    return forwarder;
}

void forwarder_free(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    ev_timer_stop(forwarder->loop, &forwarder->upkeep);
    stop_watching(forwarder, &forwarder->sysctls);
    stop_watching(forwarder, &forwarder->routes);
    stop_watching(forwarder, &forwarder->firewall);
    forwarding_free(forwarder->forwarding);
    free(forwarder);
}
