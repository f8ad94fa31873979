/* What is known of one link's NAT64, and when to ask again. Does no I/O and reads no clock. */
#pragma once

#include "daemon/ipc_nat64.h"

#include "dtlsvpn/base/time.h"

/* How long a prefix that is in doubt stays in use, unless the network names it again. */
#define NAT64_GRACE (10 * SECOND)

struct nat64_link {
    struct uplink uplink; /* its IPv6 default route */
    uint32_t network;     /* as in ipc_nat64.h */

    struct nat64_prefix {
        struct prefix prefix;
        usec_t expires_at;
    } prefixes[NAT64_PREFIXES_MAX];
    size_t count;
    enum nat64_source source; /* of all of them: a router's word replaces a name server's */

    unsigned solicitations; /* so far, like the queries */
    usec_t solicit_at;
    unsigned queries;
    usec_t query_at;
    usec_t queried_at;
};

/* What to send now, and when to call again. */
struct nat64_step {
    bool solicit;
    bool query;
    usec_t deadline;
};

void nat64_link_init(struct nat64_link *link, const struct uplink *uplink, uint32_t network,
                     usec_t now);

/* Takes the link's route as it is now. False if the link is on another network, and must start
 * anew. After a loss of carrier or a change of router it may be, and its prefixes are in doubt. */
MUST_CHECK bool nat64_link_follow(struct nat64_link *link, const struct uplink *uplink, usec_t now);

void nat64_link_take_report(struct nat64_link *link, const struct nat64_report *report, usec_t now);

/* No path works, so the name servers are asked without the usual pause. */
void nat64_link_retry(struct nat64_link *link);

/* Also drops the prefixes that have expired. */
struct nat64_step nat64_link_advance(struct nat64_link *link, usec_t now);
