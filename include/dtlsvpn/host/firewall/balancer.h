/* The nftables rules of a router in front of a cluster: doc/cluster.md.
 *
 * They keep no state, and are the same on every router that is given the same nodes. So one can
 * take over from another at any packet. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/limits.h"

#include <stdio.h>

/* Both arrays have IPv4 first and then IPv6, with version 0 where there is none. Each node has the
 * versions that the endpoints have. */
struct balancer {
    struct endpoint endpoints[2];
    uint16_t tcp_ports[2]; /* 0 for none */
    struct balancer_node {
        uint8_t number;
        struct ip_address addresses[2];
    } nodes[NODE_MAX]; /* sorted by number */
    size_t node_count;
};

/* For `nft -f`, which replaces any earlier ones in one step. */
void balancer_write(const struct balancer *balancer, FILE *out);
