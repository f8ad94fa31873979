/* A snapshot of the host's links, addresses, routes and rules, from which plans are made without
 * further I/O. */
#pragma once

#include "dtlsvpn/host/netlink/routing_rule.h"

enum link_kind {
    LINK_OTHER,
    LINK_BRIDGE,
    LINK_VETH,
    /* From here on they are tunnels. */
    LINK_TUN, /* or TAP, or a translator in the kernel: something else sends its packets on */
    LINK_WIREGUARD,
    LINK_IP_TUNNEL, /* the kernel wraps its packets, as its `underlay` says */
};

/* The outer packets of a tunnel. */
struct underlay {
    struct ip_address remote;
    uint16_t protocols[2]; /* the second may be 0 */
    uint16_t port;         /* for UDP */
};

struct local_link {
    char name[IFNAMSIZ];
    unsigned index;
    unsigned master; /* the index of its bridge or bond, or 0 */
    enum link_kind kind;
    struct underlay underlay;
};

struct local_route {
    struct prefix network;
    struct ip_address gateway; /* version 0 for a route on the link */
    bool of_tunnel;            /* a dtlsvpnd has set it, for its own device */
    bool in_main_table;
    unsigned index; /* of the interface */
    uint32_t table;
};

struct local_address {
    struct ip_address ip;
    unsigned index;
};

struct network_state {
    struct local_link *links; /* by index */
    size_t link_count;
    struct local_address *addresses; /* except loopback and IPv6 link-local ones */
    size_t address_count;
    /* The unicast routes of all tables but ours. A default route is there once for each next hop.
     */
    struct local_route *routes;
    size_t route_count;
    struct routing_rules rules;
};

/* Free the state after a failure too. */
MUST_CHECK bool network_state_read(struct network_state *state, struct error *error);
/* The addresses alone, since a router may have a million routes. */
MUST_CHECK bool network_state_read_addresses(struct network_state *state, struct error *error);
void network_state_free(struct network_state *state);

/* NULL if there is none. */
const struct local_link *network_state_find_link(const struct network_state *state, unsigned index);
bool network_state_has_default_route(const struct network_state *state, unsigned index);
