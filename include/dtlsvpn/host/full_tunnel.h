/* Routes all IPv4 and IPv6 into the tunnel, by a table of our own that comes before the host's.
 *
 * Only the holder of the fence may call these. The routes into the tunnel vanish with its device,
 * and without them what a killed daemon leaves changes no packet's way. */
#pragma once

#include "dtlsvpn/host/nearby.h"

struct full_tunnel_plan {
    unsigned tunnel_index;
    const struct nearby *nearby; /* left to the host's own tables */
    const struct prefix *kept;   /* in the tunnel even if they lie in a nearby network */
    size_t kept_count;
};

/* Can be repeated, to follow a new plan or to put back what was deleted; then it changes only what
 * differs. An IP version that the tunnel's device lacks is left to the fence. */
MUST_CHECK bool full_tunnel_set(const struct full_tunnel_plan *plan, struct error *error);

void full_tunnel_remove(void);
