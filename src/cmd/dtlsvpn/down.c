/* `dtlsvpn down`: stops a daemon, or clears up after one, and lifts the kill switch. */
#include "command.h"
#include "control_client.h"
#include "help.h"
#include "orphaned_kill_switch.h"

#include "dtlsvpn/host/dbus/network_manager.h"
#include "dtlsvpn/host/dns/dns_manager.h"
#include "dtlsvpn/host/firewall/forwarding.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/netlink/bypass_route.h"
#include "dtlsvpn/host/netlink/policy_routing.h"
#include "dtlsvpn/host/netlink/return_route.h"

#include <unistd.h>

enum { STOP_TIMEOUT_SECONDS = 60 };

const char help_down[] =
    "Usage: dtlsvpn down [PROFILE] [--control PATH]\n"
    "Stops the daemon, waits until it has restored the host, and lifts the kill switch.\n"
    "After a daemon that was stopped or killed, it lifts the kill switch and clears up.\n"
    "With a PROFILE, it touches no other profile's daemon or kill switch.\n\n" HELP_PROFILE_OPTIONS
    "\nExamples:\n"
    "  sudo dtlsvpn down\n"
    "  sudo dtlsvpn down work\n";

static bool stop_daemon(const struct arguments *arguments, struct error *error)
{
    struct control_reply reply;
    bool done =
        control_ask_one(arguments, CONTROL_HERE, "down", STOP_TIMEOUT_SECONDS, &reply, error) &&
        (json_is_true(json_object_get(reply.object, "ok")) ||
         fail(error, "the daemon did not confirm that it has stopped; see its log"));
    control_reply_free(&reply);
    if (done)
        fputs("The daemon has stopped.\n", stderr);
    return done;
}

/* None of this touches what a running daemon holds. Returns whether `state` is known. */
static bool clear_up(struct leak_filter_state *state)
{
    struct error ignored;
    bool known = leak_filter_inspect(state, &ignored);
    if (known && !state->claimed) {
        forwarding_sweep();
        dns_sweep();
        return_route_sweep();
        bypass_route_sweep();
    }
    policy_routing_sweep();
    return known;
}

static bool lift_kill_switch(struct error *error)
{
    if (!leak_filter_lift_kill_switch(error))
        return false;
    fputs("The kill switch is lifted.\n", stderr);
    network_manager_restore();
    return true;
}

static bool take_down_any(const struct arguments *arguments, struct error *error)
{
    struct leak_filter_state state;
    bool known = clear_up(&state);
    if (state.claimed || state.kill_switch == KILL_SWITCH_OFF) {
        if (stop_daemon(arguments, error))
            return true;
        if (known)
            network_manager_restore();
        struct error cause = *error;
        return !known && geteuid() != 0 && cause.exit_status != EXIT_USAGE
                   ? fail(error,
                          "%s; only root can lift a kill switch that a daemon has left behind",
                          cause.message)
                   : false;
    }
    /* Its daemon is gone, so any that would be found now is not the one that was meant. */
    struct error ignored;
    if (arguments->control && !stop_daemon(arguments, &ignored))
        fprintf(stderr, "No daemon was stopped: %s.\n", ignored.message);
    return lift_kill_switch(error);
}

static bool is_listed(const char *profile, enum control_scope scope)
{
    struct control_list list;
    struct error ignored;
    bool listed = control_folder_list(profile, scope, &list, &ignored) && list.count > 0;
    control_list_free(&list);
    return listed;
}

/* A daemon lifts its own kill switch. A name that is mistyped changes nothing. */
static bool take_down_profile(const struct arguments *arguments, struct error *error)
{
    const char *profile = arguments->operand;
    if (is_listed(profile, CONTROL_HERE))
        return stop_daemon(arguments, error);
    struct orphaned_kill_switch orphan;
    bool its_own =
        orphaned_kill_switch_find(&orphan) && orphaned_kill_switch_is_of(&orphan, profile);
    struct leak_filter_state state;
    if (its_own || is_listed(profile, CONTROL_KILLED))
        clear_up(&state);
    if (its_own)
        return lift_kill_switch(error);
    if (stop_daemon(arguments, error))
        return true;
    orphaned_kill_switch_explain(&orphan, error);
    return false;
}

bool command_down(struct arguments *arguments, struct error *error)
{
    return arguments->operand ? take_down_profile(arguments, error)
                              : take_down_any(arguments, error);
}
