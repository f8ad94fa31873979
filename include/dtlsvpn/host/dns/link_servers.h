/* The name servers of one link, as opposed to the host's. It reads files, and sends nothing. */
#pragma once

#include "dtlsvpn/host/dns/name_sources.h"
#include "dtlsvpn/host/netlink/uplinks.h"

/* Finds those that the host's network manager has for the link. Failing that, it guesses: the
 * host's servers on the link's own network, its gateway, and then the host's servers that are on no
 * link's network and were not `pushed`. */
void link_servers_find(const struct uplink *link, const struct prefix *pushed, size_t pushed_count,
                       struct name_servers *servers);

/* Adds those that the host's network manager has for any link. */
void link_servers_read_all(struct name_servers *servers);
