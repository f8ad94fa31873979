/* Tells a client's worker which links' gateways answer, so that it can recognise a login page. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/netlink/uplinks.h"

struct neighbour_watch;

/* `policy` must outlast it. */
MUST_CHECK struct neighbour_watch *neighbour_watch_start(struct worker_process *worker,
                                                         const struct uplink_policy *policy,
                                                         struct error *error);
/* After the links or the policy have changed. */
void neighbour_watch_review(struct neighbour_watch *watch);
/* Takes a TO_SUPERVISOR_PROBE_GATEWAY. False if it is malformed. */
MUST_CHECK bool neighbour_watch_take_probe(const struct neighbour_watch *watch,
                                           struct bytes request);
/* Accepts NULL. */
void neighbour_watch_stop(struct neighbour_watch *watch);
