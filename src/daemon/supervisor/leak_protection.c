/* The routes say where packets go, and the leak filter stops those that find another way. */
#include "leak_protection.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"
#include "dtlsvpn/host/netlink/host_plan.h"
#include "dtlsvpn/host/netlink/socket_diag.h"

#include <stdlib.h>
#include <unistd.h>

/* A firewall that is being loaded changes many times. */
static const ev_tstamp settle_seconds = 0.05;

struct leak_protection {
    struct supervisor *supervisor;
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

static struct leak_filter_plan plan_leak_filter(const struct leak_protection *leak_protection,
                                                const struct local_networks *local_networks)
{
    return (struct leak_filter_plan){
        leak_protection->policy.tunnel_index, local_networks, leak_protection->kill_switch,
        leak_filter_profile_of(leak_protection->supervisor->invocation->file)};
}

static bool set_leak_filter(struct leak_protection *leak_protection,
                            const struct local_networks *local_networks, struct error *error)
{
    if (!leak_protection->leak_filter ||
        (leak_protection->in_force &&
         memcmp((const uint8_t *)local_networks->networks,
                (const uint8_t *)leak_protection->local_networks.networks,
                sizeof local_networks->networks) == 0))
        return true;
    struct leak_filter_plan plan = plan_leak_filter(leak_protection, local_networks);
    if ((plan.kill_switch != KILL_SWITCH_OFF &&
         !leak_filter_set_kill_switch(leak_protection->leak_filter, &plan, error)) ||
        !leak_filter_set(leak_protection->leak_filter, &plan, error))
        return false;
    leak_protection->in_force = true;
    memcpy(&leak_protection->local_networks, local_networks, sizeof *local_networks);
    return true;
}

/* What an earlier run has left guards its traffic until now. */
static bool set_routes(struct leak_protection *leak_protection, struct routing_plan *plan,
                       struct error *error)
{
    bool done = policy_routing_apply(plan, error);
    if (!leak_protection->routed)
        policy_routing_sweep();
    leak_protection->routed = true;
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

static void log_new_clashes(struct leak_protection *leak_protection, const struct host_plan *plan)
{
    for (size_t i = 0; i < plan->clash_count; i++) {
        bool known = false;
        for (size_t j = 0; j < leak_protection->clash_count; j++)
            known |=
                memcmp(&plan->clashes[i], &leak_protection->clashes[j], sizeof *plan->clashes) == 0;
        if (!known)
            log_clash(&plan->clashes[i]);
    }
    memcpy(leak_protection->clashes, plan->clashes, sizeof plan->clashes);
    leak_protection->clash_count = plan->clash_count;
}

bool leak_protection_update(struct leak_protection *leak_protection,
                            const struct settings *settings, struct error *error)
{
    bool connected = settings->address_count > 0;
    if (!connected && leak_protection->kill_switch == KILL_SWITCH_OFF)
        return true;
    struct host_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail(error, "out of memory");
    leak_protection->policy.local_lan = leak_protection->supervisor->config->local_lan;
    struct network_state state;
    bool done = network_state_read(&state, error);
    if (done) {
        host_plan_make(&leak_protection->policy, settings, &state, plan);
        done = set_leak_filter(leak_protection, &plan->local_networks, error) &&
               (!connected || set_routes(leak_protection, &plan->routing, error));
    }
    if (done)
        log_new_clashes(leak_protection, plan);
    network_state_free(&state);
    free(plan);
    return done;
}

static void on_inspection(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct leak_protection *leak_protection = timer->data;
    if (!leak_protection->in_force ||
        leak_filter_kill_switch_is_intact(leak_protection->leak_filter))
        return;
    struct leak_filter_plan plan =
        plan_leak_filter(leak_protection, &leak_protection->local_networks);
    struct error error;
    if (leak_filter_set_kill_switch(leak_protection->leak_filter, &plan, &error))
        log_line("the kill switch was changed by another program, and is set again");
    else
        error_report(&error);
}

static void on_firewall(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct leak_protection *leak_protection = watcher->data;
    if (ruleset_has_changed(watcher->fd))
        supervisor_plan(leak_protection->supervisor, &leak_protection->inspection, settle_seconds);
}

/* A split tunnel that took another profile's kill switch would keep that profile from starting. */
static void inherit_kill_switch(struct leak_protection *leak_protection,
                                const struct leak_filter_state *left)
{
    if (left->kill_switch <= leak_protection->kill_switch)
        return;
    struct leak_filter_profile own =
        leak_filter_profile_of(leak_protection->supervisor->invocation->file);
    if (!leak_protection->policy.full_tunnel && left->profile.name[0] != '\0' &&
        strcmp(left->profile.name, own.name) != 0) {
        log_line("the kill switch of the profile %s blocks this tunnel; start that profile, or "
                 "lift it with `dtlsvpn down`",
                 left->profile.name);
        return;
    }
    log_line("the kill switch of an earlier run stays in force, until %s",
             left->kill_switch == KILL_SWITCH_ON ? "`dtlsvpn down`" : "a clean stop");
    leak_protection->kill_switch = left->kill_switch;
}

static bool start_kill_switch(struct leak_protection *leak_protection, struct error *error)
{
    ev_io_set(&leak_protection->firewall, ruleset_watch(), EV_READ);
    if (leak_protection->firewall.fd < 0)
        return fail(error, "cannot watch the firewall for the kill switch: %m");
    ev_io_start(leak_protection->supervisor->loop, &leak_protection->firewall);
    if (!leak_protection_update(leak_protection, &(struct settings){0}, error))
        return false;
    log_line("the kill switch blocks all traffic outside the tunnel; to get out, %srun `dtlsvpn "
             "down`",
             leak_protection->kill_switch == KILL_SWITCH_AUTO ? "stop the daemon or " : "");
    supervisor_order(leak_protection->supervisor, ORDER_KILL_SWITCH, &leak_protection->kill_switch,
                     sizeof leak_protection->kill_switch, -1);
    return true;
}

static bool claim(struct leak_protection *leak_protection, struct error *error)
{
    struct leak_filter_state state;
    struct error ignored; /* a host without nftables has neither */
    bool orphaned = !leak_filter_inspect(&state, &ignored) || !state.claimed;
    if (orphaned)
        inherit_kill_switch(leak_protection, &state);
    if (leak_protection->policy.full_tunnel || leak_protection->kill_switch != KILL_SWITCH_OFF) {
        leak_protection->leak_filter = leak_filter_claim(error);
        if (!leak_protection->leak_filter)
            return false;
    }
    if (orphaned)
        policy_routing_remove_full();
    return leak_protection->kill_switch == KILL_SWITCH_OFF ||
           start_kill_switch(leak_protection, error);
}

struct leak_protection *leak_protection_start(struct supervisor *supervisor, struct error *error)
{
    struct leak_protection *leak_protection = calloc(1, sizeof *leak_protection);
    if (!leak_protection) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    const struct config *config = supervisor->config;
    leak_protection->supervisor = supervisor;
    leak_protection->policy = (struct host_policy){
        .tunnel_index = supervisor->tun.index,
        .full_tunnel = config->full_tunnel,
        .fail_closed = !config->full_tunnel && config->kill_switch != KILL_SWITCH_OFF};
    leak_protection->kill_switch = kill_switch_for(config->kill_switch, config->full_tunnel);
    ev_init(&leak_protection->firewall, on_firewall);
    ev_init(&leak_protection->inspection, on_inspection);
    leak_protection->firewall.data = leak_protection->inspection.data = leak_protection;
    if (claim(leak_protection, error))
        return leak_protection;
    leak_protection_stop(leak_protection, &(struct settings){0});
    return NULL;
}

uint32_t leak_protection_mark(const struct leak_protection *leak_protection)
{
    return leak_protection->leak_filter ? LEAK_FILTER_MARK : 0;
}

bool leak_protection_is_in_force(const struct leak_protection *leak_protection)
{
    return leak_protection->in_force;
}

/* Whether the user has ended the tunnel, as opposed to a failure or a restart. */
static bool is_clean_stop(const struct supervisor *supervisor)
{
    return supervisor->taken_down || (supervisor->stopping && !supervisor->restarting &&
                                      supervisor->exit_status == EXIT_SUCCESS);
}

static void leave_kill_switch(struct leak_protection *leak_protection)
{
    const struct supervisor *supervisor = leak_protection->supervisor;
    bool lift = leak_protection->kill_switch == KILL_SWITCH_ON ? supervisor->taken_down
                                                               : is_clean_stop(supervisor);
    struct leak_filter_plan without_tunnel =
        plan_leak_filter(leak_protection, &leak_protection->local_networks);
    without_tunnel.tunnel_index = 0;
    struct error error;
    if (lift ? !leak_filter_lift_kill_switch(&error)
             : !leak_filter_set_kill_switch(leak_protection->leak_filter, &without_tunnel, &error))
        error_report(&error);
    else if (lift)
        log_line("the kill switch is lifted");
    else
        log_line("the kill switch stays in force; `dtlsvpn down` lifts it");
}

static void leave_routes(const struct leak_protection *leak_protection)
{
    const struct host_policy *policy = &leak_protection->policy;
    bool clean = is_clean_stop(leak_protection->supervisor);
    if (leak_protection->routed && policy->full_tunnel)
        policy_routing_remove_full();
    else if (leak_protection->routed && (clean || !policy->fail_closed))
        policy_routing_remove_split(policy->tunnel_index);
    if (clean)
        policy_routing_sweep();
}

/* Nothing will hold them back any more. */
static void abort_connections(const struct settings *settings)
{
    for (size_t i = 0; i < settings->address_count; i++)
        if (settings->addresses[i].ip.version == 6)
            socket_diag_abort(&settings->addresses[i].ip);
}

void leak_protection_stop(struct leak_protection *leak_protection, const struct settings *settings)
{
    if (!leak_protection)
        return;
    struct ev_loop *loop = leak_protection->supervisor->loop;
    ev_timer_stop(loop, &leak_protection->inspection);
    if (ev_is_active(&leak_protection->firewall)) {
        ev_io_stop(loop, &leak_protection->firewall);
        close(leak_protection->firewall.fd);
    }
    if (is_clean_stop(leak_protection->supervisor))
        abort_connections(settings);
    leave_routes(leak_protection);
    if (leak_protection->in_force && leak_protection->kill_switch != KILL_SWITCH_OFF)
        leave_kill_switch(leak_protection);
    leak_filter_release(leak_protection->leak_filter);
    free(leak_protection);
}
