/* The firewall that lets nothing leave outside the tunnel.
 *
 * A daemon's leak filter is a table that it owns: nobody can flush it, the kernel removes it with
 * the daemon, and a host has one at most. The kill switch is a copy that outlasts the daemon. */
#pragma once

#include "dtlsvpn/base/kill_switch.h"
#include "dtlsvpn/host/netlink/local_networks.h"

/* Packets with this mark go round the tunnel and through the leak filter. */
enum { LEAK_FILTER_MARK = 4433 };

/* Whose kill switch it is: the file's name without `.conf`, in letters, digits, `-` and `_`. */
struct leak_filter_profile {
    char name[64];
};

struct leak_filter_profile leak_filter_profile_of(const char *file);

struct leak_filter_plan {
    unsigned tunnel_index; /* 0 once there is none */
    const struct local_networks *local_networks;
    enum kill_switch kill_switch; /* these two are noted in the kill switch, for the next run */
    struct leak_filter_profile profile;
};

struct leak_filter;

/* Makes the daemon's table, as yet without rules. Fails if another daemon has it. */
MUST_CHECK struct leak_filter *leak_filter_claim(struct error *error);
/* Puts a plan into force, with no gap between it and the one before. */
MUST_CHECK bool leak_filter_set(struct leak_filter *leak_filter,
                                const struct leak_filter_plan *plan, struct error *error);
MUST_CHECK bool leak_filter_set_kill_switch(struct leak_filter *leak_filter,
                                            const struct leak_filter_plan *plan,
                                            struct error *error);
/* The same for a process that holds no leak filter. */
MUST_CHECK bool leak_filter_set_kill_switch_alone(const struct leak_filter_plan *plan,
                                                  struct error *error);
/* Whether the kill switch is still as this daemon last set it. */
bool leak_filter_kill_switch_is_intact(const struct leak_filter *leak_filter);
/* Leaves the kill switch. Accepts NULL. */
void leak_filter_release(struct leak_filter *leak_filter);

/* What this network namespace has. */
struct leak_filter_state {
    bool claimed;
    enum kill_switch kill_switch;
    struct leak_filter_profile profile; /* empty unless the kill switch names one */
};

MUST_CHECK bool leak_filter_inspect(struct leak_filter_state *state, struct error *error);
/* Succeeds if there is none. */
MUST_CHECK bool leak_filter_lift_kill_switch(struct error *error);
