/* Gives a client's worker the sockets and names that it needs to look up its server's address. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/netlink/uplinks.h"

struct lookups;

/* `policy` must outlast it. Returns NULL without memory. */
MUST_CHECK struct lookups *lookups_start(struct worker_process *worker,
                                         const struct uplink_policy *policy, bool verbose);
/* Ends the look-ups under way. The worker does the same for the same list. */
void lookups_set_hosts(struct lookups *lookups, const struct config_host *hosts, size_t count);
/* Takes a TO_SUPERVISOR_LOOKUP. `in_force` is NULL unless the host's own look-ups may depend on the
 * tunnel; then it is the tunnel's settings, and its name servers are avoided. False if the request
 * is not one that the profile allows. */
MUST_CHECK bool lookups_take_request(struct lookups *lookups, struct bytes request,
                                     const struct settings *in_force);
/* Accepts NULL. */
void lookups_stop(struct lookups *lookups);
