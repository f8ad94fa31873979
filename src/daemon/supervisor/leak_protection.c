/* The routes say where packets go, and the fence stops those that find another way. */
#include "confinement.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/fence.h"
#include "dtlsvpn/host/host_plan.h"
#include "dtlsvpn/host/ruleset.h"
#include "dtlsvpn/host/socket_diag.h"

#include <stdlib.h>
#include <unistd.h>

/* A firewall that is being loaded changes many times. */
static const ev_tstamp settle_seconds = 0.05;

struct confinement {
    struct supervisor *supervisor;
    struct host_policy policy;
    enum kill_switch kill_switch;
    struct fence *fence; /* NULL without a full tunnel or a kill switch */
    bool in_force;
    bool routed;
    struct nearby nearby;                    /* as the fence has it */
    struct route_clash clashes[CLASHES_MAX]; /* as the log has them */
    size_t clash_count;
    ev_io firewall;
    ev_timer inspection;
};

static struct fence_plan plan_fence(const struct confinement *confinement,
                                    const struct nearby *nearby)
{
    return (struct fence_plan){confinement->policy.tunnel_index, nearby, confinement->kill_switch,
                               fence_profile_of(confinement->supervisor->invocation->file)};
}

static bool set_fence(struct confinement *confinement, const struct nearby *nearby,
                      struct error *error)
{
    if (!confinement->fence ||
        (confinement->in_force &&
         memcmp((const uint8_t *)nearby->networks, (const uint8_t *)confinement->nearby.networks,
                sizeof nearby->networks) == 0))
        return true;
    struct fence_plan plan = plan_fence(confinement, nearby);
    if ((plan.kill_switch != KILL_SWITCH_OFF &&
         !fence_set_kill_switch(confinement->fence, &plan, error)) ||
        !fence_set(confinement->fence, &plan, error))
        return false;
    confinement->in_force = true;
    memcpy(&confinement->nearby, nearby, sizeof *nearby);
    return true;
}

/* What an earlier run has left guards its traffic until now. */
static bool set_routes(struct confinement *confinement, struct routing_plan *plan,
                       struct error *error)
{
    bool done = policy_routing_apply(plan, error);
    if (!confinement->routed)
        policy_routing_sweep();
    confinement->routed = true;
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

static void log_new_clashes(struct confinement *confinement, const struct host_plan *plan)
{
    for (size_t i = 0; i < plan->clash_count; i++) {
        bool known = false;
        for (size_t j = 0; j < confinement->clash_count; j++)
            known |=
                memcmp(&plan->clashes[i], &confinement->clashes[j], sizeof *plan->clashes) == 0;
        if (!known)
            log_clash(&plan->clashes[i]);
    }
    memcpy(confinement->clashes, plan->clashes, sizeof plan->clashes);
    confinement->clash_count = plan->clash_count;
}

bool confinement_update(struct confinement *confinement, const struct settings *settings,
                        struct error *error)
{
    bool connected = settings->address_count > 0;
    if (!connected && confinement->kill_switch == KILL_SWITCH_OFF)
        return true;
    struct host_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail(error, "out of memory");
    confinement->policy.local_lan = confinement->supervisor->config->local_lan;
    struct network_state state;
    bool done = network_state_read(&state, error);
    if (done) {
        host_plan_make(&confinement->policy, settings, &state, plan);
        done = set_fence(confinement, &plan->nearby, error) &&
               (!connected || set_routes(confinement, &plan->routing, error));
    }
    if (done)
        log_new_clashes(confinement, plan);
    network_state_free(&state);
    free(plan);
    return done;
}

static void on_inspection(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct confinement *confinement = timer->data;
    if (!confinement->in_force || fence_kill_switch_is_intact(confinement->fence))
        return;
    struct fence_plan plan = plan_fence(confinement, &confinement->nearby);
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

/* A split tunnel that took another profile's kill switch would keep that profile from starting. */
static void inherit_kill_switch(struct confinement *confinement, const struct fence_state *left)
{
    if (left->kill_switch <= confinement->kill_switch)
        return;
    struct fence_profile own = fence_profile_of(confinement->supervisor->invocation->file);
    if (!confinement->policy.full_tunnel && left->profile.name[0] != '\0' &&
        strcmp(left->profile.name, own.name) != 0) {
        log_line("the kill switch of the profile %s blocks this tunnel; start that profile, or "
                 "lift it with `dtlsvpn down`",
                 left->profile.name);
        return;
    }
    log_line("the kill switch of an earlier run stays in force, until %s",
             left->kill_switch == KILL_SWITCH_ON ? "`dtlsvpn down`" : "a clean stop");
    confinement->kill_switch = left->kill_switch;
}

static bool start_kill_switch(struct confinement *confinement, struct error *error)
{
    ev_io_set(&confinement->firewall, ruleset_watch(), EV_READ);
    if (confinement->firewall.fd < 0)
        return fail(error, "cannot watch the firewall for the kill switch: %m");
    ev_io_start(confinement->supervisor->loop, &confinement->firewall);
    if (!confinement_update(confinement, &(struct settings){0}, error))
        return false;
    log_line("the kill switch blocks all traffic outside the tunnel; to get out, %srun `dtlsvpn "
             "down`",
             confinement->kill_switch == KILL_SWITCH_AUTO ? "stop the daemon or " : "");
    supervisor_order(confinement->supervisor, ORDER_KILL_SWITCH, &confinement->kill_switch,
                     sizeof confinement->kill_switch, -1);
    return true;
}

static bool claim(struct confinement *confinement, struct error *error)
{
    struct fence_state state;
    struct error ignored; /* a host without nftables has neither */
    bool orphaned = !fence_inspect(&state, &ignored) || !state.claimed;
    if (orphaned)
        inherit_kill_switch(confinement, &state);
    if (confinement->policy.full_tunnel || confinement->kill_switch != KILL_SWITCH_OFF) {
        confinement->fence = fence_claim(error);
        if (!confinement->fence)
            return false;
    }
    if (orphaned)
        policy_routing_remove_full();
    return confinement->kill_switch == KILL_SWITCH_OFF || start_kill_switch(confinement, error);
}

struct confinement *confinement_start(struct supervisor *supervisor, struct error *error)
{
    struct confinement *confinement = calloc(1, sizeof *confinement);
    if (!confinement) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    const struct config *config = supervisor->config;
    confinement->supervisor = supervisor;
    confinement->policy = (struct host_policy){
        .tunnel_index = supervisor->tun.index,
        .full_tunnel = config->full_tunnel,
        .fail_closed = !config->full_tunnel && config->kill_switch != KILL_SWITCH_OFF};
    confinement->kill_switch = kill_switch_for(config->kill_switch, config->full_tunnel);
    ev_init(&confinement->firewall, on_firewall);
    ev_init(&confinement->inspection, on_inspection);
    confinement->firewall.data = confinement->inspection.data = confinement;
    if (claim(confinement, error))
        return confinement;
    confinement_stop(confinement, &(struct settings){0});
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

/* Whether the user has ended the tunnel, as opposed to a failure or a restart. */
static bool is_clean_stop(const struct supervisor *supervisor)
{
    return supervisor->taken_down || (supervisor->stopping && !supervisor->restarting &&
                                      supervisor->exit_status == EXIT_SUCCESS);
}

static void leave_kill_switch(struct confinement *confinement)
{
    const struct supervisor *supervisor = confinement->supervisor;
    bool lift = confinement->kill_switch == KILL_SWITCH_ON ? supervisor->taken_down
                                                           : is_clean_stop(supervisor);
    struct fence_plan without_tunnel = plan_fence(confinement, &confinement->nearby);
    without_tunnel.tunnel_index = 0;
    struct error error;
    if (lift ? !fence_lift_kill_switch(&error)
             : !fence_set_kill_switch(confinement->fence, &without_tunnel, &error))
        error_report(&error);
    else if (lift)
        log_line("the kill switch is lifted");
    else
        log_line("the kill switch stays in force; `dtlsvpn down` lifts it");
}

static void leave_routes(const struct confinement *confinement)
{
    const struct host_policy *policy = &confinement->policy;
    bool clean = is_clean_stop(confinement->supervisor);
    if (confinement->routed && policy->full_tunnel)
        policy_routing_remove_full();
    else if (confinement->routed && (clean || !policy->fail_closed))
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

void confinement_stop(struct confinement *confinement, const struct settings *settings)
{
    if (!confinement)
        return;
    struct ev_loop *loop = confinement->supervisor->loop;
    ev_timer_stop(loop, &confinement->inspection);
    if (ev_is_active(&confinement->firewall)) {
        ev_io_stop(loop, &confinement->firewall);
        close(confinement->firewall.fd);
    }
    if (is_clean_stop(confinement->supervisor))
        abort_connections(settings);
    leave_routes(confinement);
    if (confinement->in_force && confinement->kill_switch != KILL_SWITCH_OFF)
        leave_kill_switch(confinement);
    fence_release(confinement->fence);
    free(confinement);
}
