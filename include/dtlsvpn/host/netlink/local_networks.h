/* What a client that keeps its traffic in the tunnel may still reach directly. */
#pragma once

#include "dtlsvpn/host/netlink/network_state.h"

/* Of each kind. Those beyond are treated like the rest of the world. */
enum { LOCAL_NETWORKS_MAX = 256 };

struct local_networks_query {
    unsigned tunnel_index;
    bool local_lan;
    const struct prefix *subnets; /* behind the client */
    size_t subnet_count;
    const struct prefix *tunnel_networks; /* which no local network may take a part of */
    size_t tunnel_network_count;
};

struct local_network {
    struct prefix network;
    unsigned index; /* of the interface that leads there */
};

/* Unused bytes are zero, so two compare as memory. */
struct local_networks {
    struct local_network networks[LOCAL_NETWORKS_MAX];
    size_t network_count;
    /* The host's other addresses, except those in the subnets. */
    struct ip_address sources[LOCAL_NETWORKS_MAX];
    size_t source_count;
};

/* Neither the local network nor the server is trusted to say what is local. So the local LAN is
 * only the private networks that a link is on, and a subnet counts only as far as the main table
 * leads to it without the help of a link that has a default route and a gateway. */
void local_networks_select(const struct local_networks_query *query,
                           const struct network_state *state,
                           struct local_networks *local_networks);

/* Unless it is there already, or there is no room. */
void local_networks_add(struct local_networks *local_networks, const struct prefix *network,
                        unsigned index);

/* Selects them for the host as it is now. */
MUST_CHECK bool local_networks_find(const struct local_networks_query *query,
                                    struct local_networks *local_networks, struct error *error);
