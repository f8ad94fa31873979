/* Takes over, sets, guards and leaves the kill switch. */
#include "leak_protection.h"

#include "timer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"

#include <stdlib.h>
#include <unistd.h>

/* A firewall that is being loaded changes many times. */
static const ev_tstamp settle_seconds = 0.05;

struct leak_protection {
    struct worker_process *worker;
    struct kill_switch_label label;
    struct leak_filter *leak_filter; /* NULL without a full tunnel or a kill switch */
    struct leak_filter_plan *plan;   /* NULL until one is in force */
    ev_io firewall;
    ev_timer inspection;
};

static void announce_kill_switch(const struct leak_protection *protection)
{
    enum kill_switch mode = protection->label.mode;
    log_line("the kill switch blocks all traffic outside the tunnel; to get out, %srun `dtlsvpn "
             "down`",
             mode == KILL_SWITCH_AUTO ? "stop the daemon or " : "");
    worker_process_send(protection->worker, TO_WORKER_KILL_SWITCH, &mode, sizeof mode, -1);
}

bool leak_protection_set(struct leak_protection *protection, struct leak_filter_plan *plan,
                         struct error *error)
{
    if (!protection->leak_filter)
        return true;
    if (!leak_filter_set(protection->leak_filter, plan, &protection->label, error))
        return false;
    if (!protection->plan && protection->label.mode != KILL_SWITCH_OFF)
        announce_kill_switch(protection);
    protection->plan = plan;
    return true;
}

static void on_inspection(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct leak_protection *protection = timer->data;
    if (!protection->plan || leak_filter_kill_switch_is_intact(protection->leak_filter))
        return;
    struct error error;
    if (leak_filter_set_kill_switch(protection->leak_filter, protection->plan, &protection->label,
                                    &error))
        log_at(LOG_WARNING, "the kill switch was changed by another program, and is set again");
    else
        error_report(&error);
}

static void on_firewall(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct leak_protection *protection = watcher->data;
    if (ruleset_has_changed(watcher->fd))
        timer_schedule(loop, &protection->inspection, settle_seconds);
}

/* A split tunnel that took another profile's kill switch would keep that profile from starting. */
static void inherit_kill_switch(struct kill_switch_label *label, bool full_tunnel,
                                const struct leak_filter_state *left)
{
    if (left->kill_switch <= label->mode)
        return;
    if (!full_tunnel && left->profile.name[0] != '\0' &&
        strcmp(left->profile.name, label->profile.name) != 0) {
        log_at(LOG_WARNING,
               "the kill switch of the profile %s blocks this tunnel; start that profile, or "
               "lift it with `dtlsvpn down`",
               left->profile.name);
        return;
    }
    log_line("the kill switch of an earlier run stays in force, until %s",
             left->kill_switch == KILL_SWITCH_ON ? "`dtlsvpn down`" : "a clean stop");
    label->mode = left->kill_switch;
}

static bool claim(struct leak_protection *protection, bool full_tunnel, bool *inherited,
                  struct error *error)
{
    struct leak_filter_state state;
    struct error ignored; /* a host without nftables has neither */
    *inherited = leak_filter_inspect(&state, &ignored) && !state.claimed &&
                 state.kill_switch != KILL_SWITCH_OFF;
    if (*inherited)
        inherit_kill_switch(&protection->label, full_tunnel, &state);
    if (!full_tunnel && protection->label.mode == KILL_SWITCH_OFF)
        return true;
    protection->leak_filter = leak_filter_claim(error);
    if (!protection->leak_filter || protection->label.mode == KILL_SWITCH_OFF)
        return protection->leak_filter != NULL;
    ev_io_set(&protection->firewall, ruleset_watch(), EV_READ);
    if (protection->firewall.fd < 0)
        return fail(error, "cannot watch the firewall for the kill switch: %m");
    ev_io_start(protection->worker->loop, &protection->firewall);
    return true;
}

struct leak_protection *leak_protection_start(struct worker_process *worker,
                                              const struct config *config, const char *file,
                                              bool *inherited, struct error *error)
{
    struct leak_protection *protection = calloc(1, sizeof *protection);
    if (!protection) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    protection->worker = worker;
    protection->label = (struct kill_switch_label){
        kill_switch_for(config->kill_switch, config->full_tunnel), leak_filter_profile_of(file)};
    ev_init(&protection->firewall, on_firewall);
    ev_init(&protection->inspection, on_inspection);
    protection->firewall.data = protection->inspection.data = protection;
    if (claim(protection, config->full_tunnel, inherited, error))
        return protection;
    leak_protection_stop(protection, STOP_FAILURE_OR_RESTART);
    return NULL;
}

enum kill_switch leak_protection_kill_switch(const struct leak_protection *protection)
{
    return protection->label.mode;
}

bool leak_protection_is_in_force(const struct leak_protection *protection)
{
    return protection->plan != NULL;
}

static void leave_kill_switch(struct leak_protection *protection, enum stop_reason reason)
{
    bool lift =
        reason == STOP_DOWN || (reason == STOP_CLEAN && protection->label.mode != KILL_SWITCH_ON);
    protection->plan->tunnel_index = 0;
    struct error error;
    if (lift ? !leak_filter_lift_kill_switch(&error)
             : !leak_filter_set_kill_switch(protection->leak_filter, protection->plan,
                                            &protection->label, &error))
        error_report(&error);
    else if (lift)
        log_line("the kill switch is lifted");
    else
        log_line("the kill switch stays in force; `dtlsvpn down` lifts it");
}

void leak_protection_stop(struct leak_protection *protection, enum stop_reason reason)
{
    if (!protection)
        return;
    struct ev_loop *loop = protection->worker->loop;
    ev_timer_stop(loop, &protection->inspection);
    if (ev_is_active(&protection->firewall)) {
        ev_io_stop(loop, &protection->firewall);
        close(protection->firewall.fd);
    }
    if (protection->plan && protection->label.mode != KILL_SWITCH_OFF)
        leave_kill_switch(protection, reason);
    leak_filter_release(protection->leak_filter);
    free(protection);
}
