/* Asks the kernel how it would route a packet.
 *
 * The answer is what a socket gets, through rules, multipath routes and nexthop objects alike, and
 * its cost does not grow with the routing table as that of a dump does. */
#pragma once

#include "netlink.h"

struct route_query {
    struct ip_address destination;
    struct ip_address source; /* version 0 leaves it to the kernel */
    unsigned interface_index; /* 0 for any */
    uint32_t mark;
};

struct route_answer {
    unsigned interface_index; /* for an address of this host, the interface that has it */
    struct ip_address source; /* version 0 if there is none, as for the gateway */
    struct ip_address gateway;
    bool names_source;    /* the route itself says which source to use */
    bool needs_source;    /* it was found for the query's source */
    bool source_specific; /* it serves only some sources: `default from PREFIX` */
    bool local;           /* the destination is this host */
    bool ours;            /* a dtlsvpnd has added it */
    bool nexthop_object;
    uint32_t table;
    uint32_t metric;
    uint32_t mtu; /* 0 unless the route has its own */
    uint16_t prefix_length;
};

/* The best route for such a socket. Fails if there is none. */
MUST_CHECK bool route_lookup(struct nl_sock *netlink, const struct route_query *query,
                             struct route_answer *answer);
