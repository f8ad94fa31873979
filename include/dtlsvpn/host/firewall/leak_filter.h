/* The firewall that lets nothing leave outside the tunnel.
 *
 * A daemon's fence is a table that it owns: nobody can flush it, the kernel removes it with the
 * daemon, and a host has one at most. The kill switch is a copy that outlasts the daemon. */
#pragma once

#include "dtlsvpn/base/kill_switch.h"
#include "dtlsvpn/host/nearby.h"

/* Packets with this mark go round the tunnel and through the fence. */
enum { FENCE_MARK = 4433 };

/* Whose kill switch it is: the file's name without `.conf`, in letters, digits, `-` and `_`. */
struct fence_profile {
    char name[64];
};

struct fence_profile fence_profile_of(const char *file);

struct fence_plan {
    unsigned tunnel_index; /* 0 once there is none */
    const struct nearby *nearby;
    enum kill_switch kill_switch; /* these two are noted in the kill switch, for the next run */
    struct fence_profile profile;
};

struct fence;

/* Makes the daemon's table, as yet without rules. Fails if another daemon has it. */
MUST_CHECK struct fence *fence_claim(struct error *error);
/* Puts a plan into force, with no gap between it and the one before. */
MUST_CHECK bool fence_set(struct fence *fence, const struct fence_plan *plan, struct error *error);
MUST_CHECK bool fence_set_kill_switch(struct fence *fence, const struct fence_plan *plan,
                                      struct error *error);
/* The same for a process that holds no fence. */
MUST_CHECK bool fence_set_kill_switch_alone(const struct fence_plan *plan, struct error *error);
/* Whether the kill switch is still as this daemon last set it. */
bool fence_kill_switch_is_intact(const struct fence *fence);
/* Leaves the kill switch. Accepts NULL. */
void fence_release(struct fence *fence);

/* What this network namespace has. */
struct fence_state {
    bool claimed;
    enum kill_switch kill_switch;
    struct fence_profile profile; /* empty unless the kill switch names one */
};

MUST_CHECK bool fence_inspect(struct fence_state *state, struct error *error);
/* Succeeds if there is none. */
MUST_CHECK bool fence_lift_kill_switch(struct error *error);
