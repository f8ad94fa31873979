/* A server's NAT and packet filter, as a description that becomes one nftables table. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/host/firewall/owned_table.h"

/* Hosts in `source`, on the link that leads there, may open connections to `destination`. */
struct inbound_rule {
    struct prefix source;
    struct prefix destination;
};

struct server_firewall {
    unsigned tunnel_index;
    const struct prefix *addresses; /* the server's, each with the length of its network */
    size_t address_count;
    const struct ip_address *dns; /* which clients may ask wherever they are */
    size_t dns_count;
    bool nat; /* masquerade the clients, and so guard them as the server's addresses are */
    struct inbound_rule *inbound;
    size_t inbound_count;
};

/* Makes the table match. Sorts `inbound`. */
MUST_CHECK bool server_firewall_set(struct owned_table *table, struct server_firewall *firewall,
                                    struct error *error);
