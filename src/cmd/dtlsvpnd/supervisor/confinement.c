/* The routes say where packets go, and the fence stops those that find another way. */
#include "confinement.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/scope.h"
#include "dtlsvpn/host/fence.h"
#include "dtlsvpn/host/full_tunnel.h"
#include "dtlsvpn/host/ruleset.h"

#include <stdlib.h>
#include <unistd.h>

/* A firewall that is being loaded changes many times. */
static const ev_tstamp settle_seconds = 0.05;

struct confinement {
    struct supervisor *supervisor;
    bool full_tunnel;
    bool kill_switch;
    struct fence *fence; /* NULL with neither */
    bool in_force;
    struct nearby nearby; /* as the fence has it */
    ev_io firewall;
    ev_timer inspection;
};

struct kept_list {
    struct prefix items[NETWORKS_MAX + DNS_SERVERS_MAX + ROUTES_MAX];
    size_t count;
};

/* What the server has named stays in the tunnel even where a wider local network lies around it. */
static void keep(struct kept_list *kept, const struct prefix *list, size_t count,
                 const struct settings *settings, const struct nearby *nearby)
{
    for (size_t i = 0; i < count; i++) {
        bool contested = false;
        for (size_t j = 0; j < nearby->network_count; j++)
            contested |= prefix_covers(&nearby->networks[j].network, &list[i]);
        if (contested && !prefixes_cover(settings->subnets, settings->subnet_count, &list[i]))
            kept->items[kept->count++] = prefix_network(&list[i]);
    }
}

static bool set_routes(const struct confinement *confinement, const struct settings *settings,
                       const struct nearby *nearby, struct error *error)
{
    struct kept_list kept = {.count = 0};
    keep(&kept, settings->addresses, settings->address_count, settings, nearby);
    keep(&kept, settings->dns, settings->dns_count, settings, nearby);
    keep(&kept, settings->routes, settings->route_count, settings, nearby);
    struct full_tunnel_plan plan = {confinement->supervisor->tun.index, nearby, kept.items,
                                    kept.count};
    return full_tunnel_set(&plan, error);
}

static bool set_fence(struct confinement *confinement, const struct nearby *nearby,
                      struct error *error)
{
    if (confinement->in_force &&
        memcmp((const uint8_t *)nearby->networks, (const uint8_t *)confinement->nearby.networks,
               sizeof nearby->networks) == 0)
        return true;
    struct fence_plan plan = {confinement->supervisor->tun.index, nearby};
    if ((confinement->kill_switch && !fence_set_kill_switch(confinement->fence, &plan, error)) ||
        !fence_set(confinement->fence, &plan, error))
        return false;
    confinement->in_force = true;
    memcpy(&confinement->nearby, nearby, sizeof *nearby);
    return true;
}

bool confinement_update(struct confinement *confinement, const struct settings *settings,
                        struct error *error)
{
    bool routed = confinement->full_tunnel && settings->address_count > 0;
    if (!routed && !confinement->kill_switch)
        return true;
    const struct supervisor *supervisor = confinement->supervisor;
    struct nearby_wishes wishes = {.tunnel_index = supervisor->tun.index,
                                   .local_lan = supervisor->config->local_lan,
                                   .subnets = settings->subnets,
                                   .subnet_count = settings->subnet_count,
                                   .tunnel_networks = settings->addresses,
                                   .tunnel_network_count = settings->address_count};
    struct nearby nearby;
    return nearby_find(&wishes, &nearby, error) && set_fence(confinement, &nearby, error) &&
           (!routed || set_routes(confinement, settings, &nearby, error));
}

static void on_inspection(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct confinement *confinement = timer->data;
    if (!confinement->in_force || fence_kill_switch_is_intact(confinement->fence))
        return;
    struct fence_plan plan = {confinement->supervisor->tun.index, &confinement->nearby};
    struct error error;
    if (fence_set_kill_switch(confinement->fence, &plan, &error))
        log_line("the kill switch was changed by another program, and is set again");
    else
        error_report(&error);
}

static void on_firewall(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct confinement *confinement = watcher->data;
    if (ruleset_has_changed(watcher->fd))
        supervisor_plan(confinement->supervisor, &confinement->inspection, settle_seconds);
}

static bool claim(struct confinement *confinement, struct error *error)
{
    struct fence_state state;
    struct error ignored; /* a host without nftables has neither */
    bool orphaned = !fence_inspect(&state, &ignored) || !state.claimed;
    if (orphaned && state.kill_switch && !confinement->kill_switch) {
        log_line("the kill switch of an earlier run stays in force, until `dtlsvpn down`");
        confinement->kill_switch = true;
    }
    if (confinement->full_tunnel || confinement->kill_switch) {
        confinement->fence = fence_claim(error);
        if (!confinement->fence)
            return false;
    }
    if (orphaned)
        full_tunnel_remove();
    if (!confinement->kill_switch)
        return true;
    ev_io_set(&confinement->firewall, ruleset_watch(), EV_READ);
    if (confinement->firewall.fd < 0)
        return fail(error, "cannot watch the firewall for the kill switch: %m");
    ev_io_start(confinement->supervisor->loop, &confinement->firewall);
    return confinement_update(confinement, &(struct settings){0}, error);
}

struct confinement *confinement_start(struct supervisor *supervisor, struct error *error)
{
    struct confinement *confinement = calloc(1, sizeof *confinement);
    if (!confinement) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    confinement->supervisor = supervisor;
    confinement->full_tunnel = supervisor->config->full_tunnel;
    confinement->kill_switch = supervisor->config->kill_switch;
    ev_init(&confinement->firewall, on_firewall);
    ev_init(&confinement->inspection, on_inspection);
    confinement->firewall.data = confinement->inspection.data = confinement;
    if (claim(confinement, error))
        return confinement;
    confinement_stop(confinement, false);
    return NULL;
}

uint32_t confinement_mark(const struct confinement *confinement)
{
    return confinement->fence ? FENCE_MARK : 0;
}

bool confinement_is_in_force(const struct confinement *confinement)
{
    return confinement->in_force;
}

static void leave_kill_switch(struct confinement *confinement, bool lift)
{
    struct error error;
    struct fence_plan without_tunnel = {0, &confinement->nearby};
    if (lift ? !fence_lift_kill_switch(&error)
             : !fence_set_kill_switch(confinement->fence, &without_tunnel, &error))
        error_report(&error);
    else if (lift)
        log_line("the kill switch is lifted");
    else
        log_line("the kill switch stays in force; `dtlsvpn down` lifts it");
}

void confinement_stop(struct confinement *confinement, bool lift)
{
    if (!confinement)
        return;
    struct ev_loop *loop = confinement->supervisor->loop;
    ev_timer_stop(loop, &confinement->inspection);
    if (ev_is_active(&confinement->firewall)) {
        ev_io_stop(loop, &confinement->firewall);
        close(confinement->firewall.fd);
    }
    if (confinement->in_force && confinement->full_tunnel)
        full_tunnel_remove();
    if (confinement->in_force && confinement->kill_switch)
        leave_kill_switch(confinement, lift);
    fence_release(confinement->fence);
    free(confinement);
}
