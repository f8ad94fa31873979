/* The firewall that lets nothing leave outside the tunnel.
 *
 * A daemon's fence is a table that it owns: nobody can flush it, the kernel removes it with the
 * daemon, and a host has one at most. The kill switch is a copy that outlasts the daemon. */
#pragma once

#include "dtlsvpn/host/nearby.h"

/* Packets with this mark go round the tunnel and through the fence. */
enum { FENCE_MARK = 4433 };

struct fence_plan {
    unsigned tunnel_index; /* 0 once there is none */
    const struct nearby *nearby;
};

struct fence;

/* Makes the daemon's table, as yet without rules. Fails if another daemon has it. */
MUST_CHECK struct fence *fence_claim(struct error *error);
/* Puts a plan into force, with no gap between it and the one before. */
MUST_CHECK bool fence_set(struct fence *fence, const struct fence_plan *plan, struct error *error);
MUST_CHECK bool fence_set_kill_switch(struct fence *fence, const struct fence_plan *plan,
                                      struct error *error);
/* Whether the kill switch is still as this daemon last set it. */
bool fence_kill_switch_is_intact(const struct fence *fence);
/* Leaves the kill switch. Accepts NULL. */
void fence_release(struct fence *fence);

/* What this network namespace has. */
struct fence_state {
    bool claimed;
    bool kill_switch;
};

MUST_CHECK bool fence_inspect(struct fence_state *state, struct error *error);
/* Succeeds if there is none. */
MUST_CHECK bool fence_lift_kill_switch(struct error *error);
