/* Gives a client's worker the sockets and names that it needs to look up its server's address. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/netlink/uplinks.h"

struct lookups;

/* Copies the config's endpoints. `policy` must outlast it. Returns NULL without memory. */
MUST_CHECK struct lookups *lookups_start(struct worker_process *worker, const struct config *config,
                                         const struct uplink_policy *policy, bool verbose);
/* Takes a TO_SUPERVISOR_LOOKUP. `in_force` is NULL unless the host's own look-ups may depend on the
 * tunnel; then it is the tunnel's settings, and its name servers are avoided. False if the request
 * is not one that the profile allows. */
MUST_CHECK bool lookups_take_request(struct lookups *lookups, struct bytes request,
                                     const struct settings *in_force);
/* Accepts NULL. */
void lookups_stop(struct lookups *lookups);
