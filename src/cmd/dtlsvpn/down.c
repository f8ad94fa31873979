/* `dtlsvpn down`: stops a daemon, or clears up after one, and lifts the kill switch. */
#include "command.h"
#include "control_client.h"
#include "help.h"

#include "dtlsvpn/host/dns/dns_manager.h"
#include "dtlsvpn/host/firewall/forwarding.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/netlink/bypass_route.h"
#include "dtlsvpn/host/netlink/policy_routing.h"
#include "dtlsvpn/host/netlink/return_route.h"

#include <unistd.h>

enum { STOP_TIMEOUT_SECONDS = 60 };

const char help_down[] =
    "Usage: dtlsvpn down [--control PATH]\n"
    "Stops the daemon, waits until it has restored the host, and lifts the kill switch.\n"
    "After a daemon that was stopped or killed, it lifts the kill switch and clears up.\n\n"
    "  --control PATH          the daemon's socket, if several run or it was given one\n"
    "\nExample:\n"
    "  sudo dtlsvpn down\n";

static bool stop_daemon(const char *control, struct error *error)
{
    struct control_reply reply;
    bool done = control_ask(control, "down", STOP_TIMEOUT_SECONDS, &reply, error) &&
                (json_is_true(json_object_get(reply.object, "ok")) ||
                 fail(error, "the daemon did not confirm that it has stopped; see its log"));
    control_reply_free(&reply);
    if (done)
        fputs("The daemon has stopped.\n", stderr);
    return done;
}

/* None of this touches what a running daemon holds. */
static void clear_up(void)
{
    forwarding_sweep();
    dns_sweep();
    return_route_sweep();
    bypass_route_sweep();
}

bool command_down(struct arguments *arguments, struct error *error)
{
    struct leak_filter_state state;
    struct error ignored;
    bool known = leak_filter_inspect(&state, &ignored);
    if (known && !state.claimed)
        clear_up();
    policy_routing_sweep();
    if (state.claimed || state.kill_switch == KILL_SWITCH_OFF) {
        if (stop_daemon(arguments->control, error))
            return true;
        struct error cause = *error;
        return !known && geteuid() != 0
                   ? fail(error,
                          "%s; only root can lift a kill switch that a daemon has left behind",
                          cause.message)
                   : false;
    }
    /* Its daemon is gone, so any that would be found now is not the one that was meant. */
    if (arguments->control && !stop_daemon(arguments->control, &ignored))
        fprintf(stderr, "No daemon was stopped: %s.\n", ignored.message);
    if (!leak_filter_lift_kill_switch(error))
        return false;
    fputs("The kill switch is lifted.\n", stderr);
    return true;
}
