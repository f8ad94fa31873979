/* Asks the host's resolver for a NAT64 prefix (RFC 7050). */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"

/* Gives the prefix to each link that has only IPv6. Blocks while it asks, but asks nothing if
 * `interface`, or with NULL any link, has a route to `remote`. */
void nat64_look_up(const struct ip_address *remote, const char *interface,
                   struct nat64_table *table);
