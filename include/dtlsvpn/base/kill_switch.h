/* How long traffic outside the tunnel stays blocked, from the shortest. */
#pragma once

#include <stdbool.h>

enum kill_switch {
    KILL_SWITCH_OFF,
    KILL_SWITCH_AUTO, /* until a clean stop */
    KILL_SWITCH_ON,   /* until `dtlsvpn down` */
};

/* What a profile's setting comes to: `auto` is for full tunnels only. */
static inline enum kill_switch kill_switch_for(enum kill_switch setting, bool full_tunnel)
{
    return setting == KILL_SWITCH_AUTO && !full_tunnel ? KILL_SWITCH_OFF : setting;
}

static inline const char *kill_switch_name(enum kill_switch mode)
{
    return mode == KILL_SWITCH_ON ? "on" : mode == KILL_SWITCH_AUTO ? "auto" : "off";
}
