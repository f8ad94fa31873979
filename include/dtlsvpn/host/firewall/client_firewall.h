/* The firewall table that every client has.
 *
 * It drops packets for the tunnel's addresses that arrive on another interface. Linux accepts a
 * packet for any of its addresses on any link. A neighbour could so reach services that listen in
 * the tunnel alone, or detect the connections inside it (CVE-2019-14899).
 *
 * It also clamps the MSS of the TCP that this host forwards through the tunnel. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/host/firewall/owned_table.h"
#include "dtlsvpn/host/link_set.h"

struct client_firewall {
    unsigned tunnel_index;
    struct prefix_span addresses;
    struct link_set sharing_links; /* which have one of those addresses too */
};

MUST_CHECK bool client_firewall_set(struct owned_table *table,
                                    const struct client_firewall *firewall, struct error *error);
