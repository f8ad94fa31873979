/* Which name servers a client asks for its server's address, and on which links. */
#pragma once

#include "dtlsvpn/host/dns/name_sources.h"
#include "dtlsvpn/host/netlink/uplinks.h"

/* Starts as zeros. */
struct lookup_servers {
    struct name_servers listed;
    bool ask_gateways;
};

/* Reads files that may be huge or hang. `pushed` is NULL unless the host's own look-ups may depend
 * on the tunnel; then it has the tunnel's name servers, which are avoided. */
void lookup_servers_read(const struct prefix_span *pushed, struct lookup_servers *servers);

/* Gets a route to a name server. One of index 0 leaves the choice to the kernel. */
typedef void lookup_route_visitor(void *context, const struct uplink *uplink);

void lookup_routes_visit(const struct uplink_policy *policy, const struct lookup_servers *servers,
                         lookup_route_visitor *visit, void *context);

/* The links with a carrier on which to ask a name server. One on a link's own network is asked
 * there alone. False if it is on this host, or no link leads to it. */
MUST_CHECK bool lookup_routes_find(const struct uplink_policy *policy,
                                   const struct ip_address *server, struct uplink_list *list);
