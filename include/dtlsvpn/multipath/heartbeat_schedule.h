/* When the client sends a heartbeat on each path: often during an outage, and rarely when idle. */
#pragma once

#include "dtlsvpn/multipath/failover.h"
#include "dtlsvpn/path/liveness.h"

struct heartbeat_schedule {
    const struct failover *failover;
    const struct liveness *liveness;
    usec_t keepalive;
    bool nat_probes; /* the server sends them */
};

/* Drives a candidate's search for its keep-alive interval; call it before
 * heartbeat_schedule_next(). Returns the silence after which its heartbeats are to ask for a NAT
 * probe, or 0. */
usec_t heartbeat_schedule_adapt(const struct heartbeat_schedule *schedule,
                                struct candidate *candidate, usec_t now);

/* The time between a working candidate's heartbeats on an idle tunnel; 0 if it gets none. */
usec_t heartbeat_schedule_keepalive(const struct heartbeat_schedule *schedule,
                                    const struct candidate *candidate);

/* When a present candidate needs its next heartbeat, or the answer to its last is due. */
usec_t heartbeat_schedule_next(const struct heartbeat_schedule *schedule,
                               const struct candidate *candidate, usec_t now);

/* Whether it is worth searching for a candidate's MTU just now. */
bool heartbeat_schedule_wants_mtu(const struct heartbeat_schedule *schedule,
                                  const struct candidate *candidate);

/* When a standby's capacity in this direction is to be measured next, or NEVER. */
usec_t heartbeat_schedule_next_train(const struct heartbeat_schedule *schedule,
                                     const struct candidate *candidate,
                                     enum path_direction direction, usec_t now);
