/* Finds the NAT64 prefixes of each link that has IPv6 and no IPv4 route to the server. */
#pragma once

#include "uplink_sockets.h"

struct nat64_discovery;

/* All that it points to must outlast the discovery. */
struct nat64_discovery_options {
    struct worker_process *worker;
    const struct uplink_policy *policy;
    const struct settings *settings; /* in force; the tunnel's name servers are not asked */
    struct uplink_sockets *sockets;  /* knows the server's addresses, and is told of changes */
    struct nat64_table *table;       /* gets the prefixes; the policy points to it */
    bool verbose;
};

/* Copies the options. NULL without memory. */
MUST_CHECK struct nat64_discovery *
nat64_discovery_start(const struct nat64_discovery_options *options);
/* Looks at the host again soon, because it or the server's addresses have changed. */
void nat64_discovery_review(struct nat64_discovery *discovery);
/* No path works, perhaps for want of the right prefix. */
void nat64_discovery_retry(struct nat64_discovery *discovery);
/* Takes a TO_SUPERVISOR_NAT64. False if it is malformed, or answers nothing that was asked. */
MUST_CHECK bool nat64_discovery_take_report(struct nat64_discovery *discovery, struct bytes body);
/* Accepts NULL. */
void nat64_discovery_stop(struct nat64_discovery *discovery);
