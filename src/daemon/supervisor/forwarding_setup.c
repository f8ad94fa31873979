/* Holds the plan, and applies it again after each change of the host that bears on it. */
#include "forwarding_setup.h"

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

struct forwarding_setup {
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
static void schedule_upkeep(struct forwarding_setup *setup)
{
    if (setup->plan.ipv4 || setup->plan.ipv6)
        timer_schedule(setup->loop, &setup->upkeep, setup->failed ? retry_seconds : settle_seconds);
}

static void find_subnet_links(struct forwarding_setup *setup)
{
    struct forwarding_plan *plan = &setup->plan;
    struct local_networks_query query = {.tunnel_index = plan->tunnel_index,
                                         .subnets = plan->subnets,
                                         .subnet_count = plan->subnet_count};
    struct local_networks local_networks;
    struct error ignored;
    if (plan->subnet_count == 0 || !local_networks_find(&query, &local_networks, &ignored))
        return;
    setup->stale |= plan->subnet_link_count != local_networks.network_count;
    plan->subnet_link_count = local_networks.network_count;
    for (size_t i = 0; i < local_networks.network_count; i++) {
        setup->stale |= setup->subnet_links[i] != local_networks.networks[i].index;
        setup->subnet_links[i] = local_networks.networks[i].index;
    }
}

static bool apply(struct forwarding_setup *setup, struct error *error)
{
    ev_timer_stop(setup->loop, &setup->upkeep);
    find_subnet_links(setup);
    if (!setup->stale)
        return true;
    setup->failed = !forwarding_set(setup->forwarding, &setup->plan, error);
    setup->stale = setup->failed;
    if (setup->failed)
        schedule_upkeep(setup);
    return !setup->failed;
}

static void on_upkeep(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct forwarding_setup *setup = timer->data;
    bool had_failed = setup->failed;
    struct error error;
    if (!*setup->stopping && !apply(setup, &error) && !had_failed)
        error_report(&error);
}

static void on_announcement(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct forwarding_setup *setup = watcher->data;
    for (int count = 0; count < DRAIN_MAX; count++)
        if (recv(watcher->fd, NULL, 0, 0) < 0 && errno != ENOBUFS)
            break;
    setup->stale |= watcher == &setup->sysctls;
    schedule_upkeep(setup);
}

static void on_firewall(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct forwarding_setup *setup = watcher->data;
    if (!ruleset_has_changed(watcher->fd))
        return;
    setup->stale = true;
    schedule_upkeep(setup);
}

static void watch(struct forwarding_setup *setup, ev_io *watcher, int fd)
{
    ev_io_set(watcher, fd, EV_READ);
    watcher->data = setup;
    if (fd >= 0)
        ev_io_start(setup->loop, watcher);
}

static void stop_watching(const struct forwarding_setup *setup, ev_io *watcher)
{
    if (!ev_is_active(watcher))
        return;
    ev_io_stop(setup->loop, watcher);
    close(watcher->fd);
}

bool forwarding_setup_set_versions(struct forwarding_setup *setup, bool ipv4, bool ipv6,
                                   struct error *error)
{
    if ((ipv4 || ipv6) && !ev_is_active(&setup->sysctls))
        watch(setup, &setup->sysctls, forwarding_watch_sysctls());
    if ((ipv4 || ipv6) && !ev_is_active(&setup->firewall))
        watch(setup, &setup->firewall, ruleset_watch());
    setup->plan.ipv4 = ipv4;
    setup->plan.ipv6 = ipv6;
    setup->stale = true;
    return apply(setup, error);
}

void forwarding_setup_set_subnets(struct forwarding_setup *setup, const struct prefix *subnets,
                                  size_t count)
{
    assert(count <= COUNT_OF(setup->subnets));
    bool ipv4 = false;
    bool ipv6 = false;
    for (size_t i = 0; i < count; i++) {
        setup->subnets[i] = subnets[i];
        ipv4 |= subnets[i].ip.version == 4;
        ipv6 |= subnets[i].ip.version == 6;
    }
    setup->plan.subnet_count = count;
    if (count > 0 && !ev_is_active(&setup->routes))
        watch(setup, &setup->routes, forwarding_watch_routes());
    struct error error;
    if (!forwarding_setup_set_versions(setup, ipv4, ipv6, &error))
        log_line("warning: the subnets behind this client are cut off: %s", error.message);
}

bool forwarding_setup_is_on(const struct forwarding_setup *setup, uint16_t version)
{
    return forwarding_is_on(setup->forwarding, version);
}

struct forwarding_setup *forwarding_setup_new(struct ev_loop *loop, unsigned tunnel_index,
                                              const bool *stopping, struct error *error)
{
    struct forwarding_setup *setup = calloc(1, sizeof *setup);
    if (setup)
        setup->forwarding = forwarding_new();
    if (!setup || !setup->forwarding) {
        free(setup);
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    setup->loop = loop;
    setup->stopping = stopping;
    setup->plan = (struct forwarding_plan){.tunnel_index = tunnel_index,
                                           .subnets = setup->subnets,
                                           .subnet_links = setup->subnet_links};
    ev_init(&setup->sysctls, on_announcement);
    ev_init(&setup->routes, on_announcement);
    ev_init(&setup->firewall, on_firewall);
    ev_init(&setup->upkeep, on_upkeep);
    setup->upkeep.data = setup;
    return setup;
}

void forwarding_setup_free(struct forwarding_setup *setup)
{
    if (!setup)
        return;
    ev_timer_stop(setup->loop, &setup->upkeep);
    stop_watching(setup, &setup->sysctls);
    stop_watching(setup, &setup->routes);
    stop_watching(setup, &setup->firewall);
    forwarding_free(setup->forwarding);
    free(setup);
}
