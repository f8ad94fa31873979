/* When the client sends a heartbeat on each of its paths: often in trouble, rarely at rest. */
#pragma once

#include "dtlsvpn/path/chooser.h"

struct probe_plan {
    const struct chooser *chooser;
    const struct delivery *delivery;
    usec_t keepalive;
};

/* When a present candidate needs its next heartbeat, or the answer to its last is due. */
usec_t probe_plan_next(const struct probe_plan *plan, const struct candidate *candidate,
                       usec_t now);

/* Whether it is worth searching for a candidate's MTU just now. */
bool probe_plan_wants_mtu(const struct probe_plan *plan, const struct candidate *candidate);
