/* Asks the firewall, since there is no daemon to ask. */
#include "orphaned_kill_switch.h"

#include <stdio.h>
#include <unistd.h>

bool orphaned_kill_switch_find(struct orphaned_kill_switch *orphan)
{
    struct leak_filter_state state;
    struct error ignored;
    if (!leak_filter_inspect(&state, &ignored) || state.claimed ||
        state.kill_switch == KILL_SWITCH_OFF)
        return false;
    orphan->mode = state.kill_switch;
    orphan->profile = state.profile;
    snprintf(orphan->message, sizeof orphan->message,
             "the kill switch of %s%s blocks all traffic, and its daemon is not running; start "
             "that, or lift it with `dtlsvpn down`",
             state.profile.name[0] ? "the profile " : "an earlier run", state.profile.name);
    return true;
}

bool orphaned_kill_switch_explain(struct orphaned_kill_switch *orphan, struct error *error)
{
    struct error cause = *error;
    bool found = orphaned_kill_switch_find(orphan);
    if (found)
        error_set(error, cause.exit_status, "%s; %s", cause.message, orphan->message);
    else if (geteuid() != 0 && strstr(cause.message, "no daemon is running"))
        error_set(error, cause.exit_status,
                  "%s; only root can see a kill switch that a daemon has left behind",
                  cause.message);
    return found;
}

bool orphaned_kill_switch_is_of(const struct orphaned_kill_switch *orphan, const char *profile)
{
    return orphan->profile.name[0] != '\0' &&
           strcmp(orphan->profile.name, leak_filter_profile_of(profile).name) == 0;
}
