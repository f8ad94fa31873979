/* The routes say where packets go, and the leak filter stops those that find another way. */
#include "leak_protection.h"

#include "timer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"
#include "dtlsvpn/host/netlink/host_plan.h"
#include "dtlsvpn/host/netlink/socket_diag.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

/* A firewall that is being loaded changes many times. */
static const ev_tstamp settle_seconds = 0.05;

struct leak_protection {
    struct ev_loop *loop;
    struct worker_process *worker;
    struct leak_filter_profile profile;
    struct host_policy policy;
    enum kill_switch kill_switch;
    struct leak_filter *leak_filter; /* NULL without a full tunnel or a kill switch */
    bool in_force;
    bool routed;
    struct local_networks local_networks;    /* as the leak filter has it */
    struct route_clash clashes[CLASHES_MAX]; /* as the log has them */
    size_t clash_count;
    ev_io firewall;
    ev_timer inspection;
};

static struct leak_filter_plan plan_leak_filter(const struct leak_protection *protection,
                                                const struct local_networks *local_networks)
{
    return (struct leak_filter_plan){protection->policy.tunnel_index, local_networks,
                                     protection->kill_switch, protection->profile};
}

static bool set_leak_filter(struct leak_protection *protection,
                            const struct local_networks *local_networks, struct error *error)
{
    if (!protection->leak_filter ||
        (protection->in_force && memcmp((const uint8_t *)local_networks->networks,
                                        (const uint8_t *)protection->local_networks.networks,
                                        sizeof local_networks->networks) == 0))
        return true;
    struct leak_filter_plan plan = plan_leak_filter(protection, local_networks);
    if ((plan.kill_switch != KILL_SWITCH_OFF &&
         !leak_filter_set_kill_switch(protection->leak_filter, &plan, error)) ||
        !leak_filter_set(protection->leak_filter, &plan, error))
        return false;
    protection->in_force = true;
    memcpy(&protection->local_networks, local_networks, sizeof *local_networks);
    return true;
}

/* An earlier run's routes are removed only after ours are in place, so that nothing leaks. */
static bool set_routes(struct leak_protection *protection, struct routing_plan *plan,
                       struct error *error)
{
    bool done = policy_routing_apply(plan, error);
    if (!protection->routed)
        policy_routing_sweep();
    protection->routed = true;
    return done;
}

static void log_clash(const struct route_clash *clash)
{
    char link[IFNAMSIZ] = "a link";
    if_indextoname(clash->index, link);
    bool equal = prefix_equal(&clash->pushed, &clash->local);
    log_line("warning: the server's route %s %s %s on %s; %s", prefix_text(&clash->pushed).text,
             equal ? "is also the local network" : "covers the local route",
             prefix_text(&clash->local).text, link,
             clash->yielded ? "'local-lan' leaves it to that link" : "the tunnel keeps it");
}

static void log_new_clashes(struct leak_protection *protection, const struct host_plan *plan)
{
    for (size_t i = 0; i < plan->clash_count; i++) {
        bool known = false;
        for (size_t j = 0; j < protection->clash_count; j++)
            known |= memcmp(&plan->clashes[i], &protection->clashes[j], sizeof *plan->clashes) == 0;
        if (!known)
            log_clash(&plan->clashes[i]);
    }
    memcpy(protection->clashes, plan->clashes, sizeof plan->clashes);
    protection->clash_count = plan->clash_count;
}

bool leak_protection_update(struct leak_protection *protection, const struct settings *settings,
                            struct error *error)
{
    bool connected = settings->address_count > 0;
    if (!connected && protection->kill_switch == KILL_SWITCH_OFF)
        return true;
    struct host_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail(error, "out of memory");
    struct network_state state;
    bool done = network_state_read(&state, error);
    if (done) {
        host_plan_make(&protection->policy, settings, &state, plan);
        done = set_leak_filter(protection, &plan->local_networks, error) &&
               (!connected || set_routes(protection, &plan->routing, error));
    }
    if (done)
        log_new_clashes(protection, plan);
    network_state_free(&state);
    free(plan);
    return done;
}

static void on_inspection(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct leak_protection *protection = timer->data;
    if (!protection->in_force || leak_filter_kill_switch_is_intact(protection->leak_filter))
        return;
    struct leak_filter_plan plan = plan_leak_filter(protection, &protection->local_networks);
    struct error error;
    if (leak_filter_set_kill_switch(protection->leak_filter, &plan, &error))
        log_line("the kill switch was changed by another program, and is set again");
    else
        error_report(&error);
}

static void on_firewall(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct leak_protection *protection = watcher->data;
    if (ruleset_has_changed(watcher->fd))
        timer_schedule(protection->loop, &protection->inspection, settle_seconds);
}

/* A split tunnel that took another profile's kill switch would keep that profile from starting. */
static void inherit_kill_switch(struct leak_protection *protection,
                                const struct leak_filter_state *left)
{
    if (left->kill_switch <= protection->kill_switch)
        return;
    if (!protection->policy.full_tunnel && left->profile.name[0] != '\0' &&
        strcmp(left->profile.name, protection->profile.name) != 0) {
        log_line("the kill switch of the profile %s blocks this tunnel; start that profile, or "
                 "lift it with `dtlsvpn down`",
                 left->profile.name);
        return;
    }
    log_line("the kill switch of an earlier run stays in force, until %s",
             left->kill_switch == KILL_SWITCH_ON ? "`dtlsvpn down`" : "a clean stop");
    protection->kill_switch = left->kill_switch;
}

static bool start_kill_switch(struct leak_protection *protection, struct error *error)
{
    ev_io_set(&protection->firewall, ruleset_watch(), EV_READ);
    if (protection->firewall.fd < 0)
        return fail(error, "cannot watch the firewall for the kill switch: %m");
    ev_io_start(protection->loop, &protection->firewall);
    if (!leak_protection_update(protection, &(struct settings){0}, error))
        return false;
    log_line("the kill switch blocks all traffic outside the tunnel; to get out, %srun `dtlsvpn "
             "down`",
             protection->kill_switch == KILL_SWITCH_AUTO ? "stop the daemon or " : "");
    worker_process_send(protection->worker, TO_WORKER_KILL_SWITCH, &protection->kill_switch,
                        sizeof protection->kill_switch, -1);
    return true;
}

static bool claim(struct leak_protection *protection, struct error *error)
{
    struct leak_filter_state state;
    struct error ignored; /* a host without nftables has neither */
    bool orphaned = !leak_filter_inspect(&state, &ignored) || !state.claimed;
    if (orphaned)
        inherit_kill_switch(protection, &state);
    if (protection->policy.full_tunnel || protection->kill_switch != KILL_SWITCH_OFF) {
        protection->leak_filter = leak_filter_claim(error);
        if (!protection->leak_filter)
            return false;
    }
    if (orphaned)
        policy_routing_remove_full();
    return protection->kill_switch == KILL_SWITCH_OFF || start_kill_switch(protection, error);
}

struct leak_protection *leak_protection_start(struct worker_process *worker,
                                              const struct config *config, const char *file,
                                              unsigned tunnel_index, struct error *error)
{
    struct leak_protection *protection = calloc(1, sizeof *protection);
    if (!protection) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    protection->loop = worker->loop;
    protection->worker = worker;
    protection->profile = leak_filter_profile_of(file);
    protection->policy = (struct host_policy){
        .tunnel_index = tunnel_index,
        .local_lan = config->local_lan,
        .full_tunnel = config->full_tunnel,
        .fail_closed = !config->full_tunnel && config->kill_switch != KILL_SWITCH_OFF};
    protection->kill_switch = kill_switch_for(config->kill_switch, config->full_tunnel);
    ev_init(&protection->firewall, on_firewall);
    ev_init(&protection->inspection, on_inspection);
    protection->firewall.data = protection->inspection.data = protection;
    if (claim(protection, error))
        return protection;
    leak_protection_stop(protection, &(struct settings){0}, STOP_FAILURE_OR_RESTART);
    return NULL;
}

void leak_protection_set_local_lan(struct leak_protection *protection, bool local_lan)
{
    protection->policy.local_lan = local_lan;
}

uint32_t leak_protection_mark(const struct leak_protection *protection)
{
    return protection->leak_filter ? LEAK_FILTER_MARK : 0;
}

bool leak_protection_is_in_force(const struct leak_protection *protection)
{
    return protection->in_force;
}

static void leave_kill_switch(struct leak_protection *protection, enum stop_reason reason)
{
    assert(protection->leak_filter);
    bool lift =
        reason == STOP_DOWN || (reason == STOP_CLEAN && protection->kill_switch != KILL_SWITCH_ON);
    struct leak_filter_plan without_tunnel =
        plan_leak_filter(protection, &protection->local_networks);
    without_tunnel.tunnel_index = 0;
    struct error error;
    if (lift ? !leak_filter_lift_kill_switch(&error)
             : !leak_filter_set_kill_switch(protection->leak_filter, &without_tunnel, &error))
        error_report(&error);
    else if (lift)
        log_line("the kill switch is lifted");
    else
        log_line("the kill switch stays in force; `dtlsvpn down` lifts it");
}

static void leave_routes(const struct leak_protection *protection, bool clean)
{
    const struct host_policy *policy = &protection->policy;
    if (protection->routed && policy->full_tunnel)
        policy_routing_remove_full();
    else if (protection->routed && (clean || !policy->fail_closed))
        policy_routing_remove_split(policy->tunnel_index);
    if (clean)
        policy_routing_sweep();
}

/* Without the routes and the filter, these connections would go on outside the tunnel. */
static void abort_connections(const struct settings *settings)
{
    for (size_t i = 0; i < settings->address_count; i++)
        if (settings->addresses[i].ip.version == 6)
            socket_diag_abort(&settings->addresses[i].ip);
}

void leak_protection_stop(struct leak_protection *protection, const struct settings *settings,
                          enum stop_reason reason)
{
    if (!protection)
        return;
    struct ev_loop *loop = protection->loop;
    ev_timer_stop(loop, &protection->inspection);
    if (ev_is_active(&protection->firewall)) {
        ev_io_stop(loop, &protection->firewall);
        close(protection->firewall.fd);
    }
    bool clean = reason != STOP_FAILURE_OR_RESTART;
    if (clean)
        abort_connections(settings);
    leave_routes(protection, clean);
    if (protection->in_force && protection->kill_switch != KILL_SWITCH_OFF)
        leave_kill_switch(protection, reason);
    leak_filter_release(protection->leak_filter);
    free(protection);
}
