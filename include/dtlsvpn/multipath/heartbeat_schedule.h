/* When the client sends a heartbeat on each path: often during an outage, and rarely when idle. */
#pragma once

#include "dtlsvpn/multipath/failover.h"

struct heartbeat_schedule {
    const struct failover *failover;
    const struct acks *acks;
    usec_t keepalive;
};

/* When a present candidate needs its next heartbeat, or the answer to its last is due. */
usec_t heartbeat_schedule_next(const struct heartbeat_schedule *schedule,
                               const struct candidate *candidate, usec_t now);

/* Whether it is worth searching for a candidate's MTU just now. */
bool heartbeat_schedule_wants_mtu(const struct heartbeat_schedule *schedule,
                                  const struct candidate *candidate);
