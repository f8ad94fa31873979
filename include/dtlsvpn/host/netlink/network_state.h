/* A snapshot of the host's routes and addresses, from which plans are made without further I/O. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

struct local_route {
    struct prefix network;
    struct ip_address gateway; /* version 0 for a route on the link */
    unsigned index;            /* of the interface */
    bool of_tunnel;            /* a dtlsvpnd has set it, for its own device */
};

struct local_address {
    struct ip_address ip;
    unsigned index;
};

struct network_state {
    /* The main table's unicast routes, and each next hop of any table's default routes. */
    struct local_route *routes;
    size_t route_count;
    struct local_address *addresses; /* except loopback and IPv6 link-local ones */
    size_t address_count;
};

/* Free the state after a failure too. */
MUST_CHECK bool network_state_read(struct network_state *state, struct error *error);
/* The same without the routes, of which a router may have a million. */
MUST_CHECK bool network_state_read_addresses(struct network_state *state, struct error *error);
void network_state_free(struct network_state *state);

bool network_state_has_default_route(const struct network_state *state, unsigned index);
/* Whether the interface is a dtlsvpnd's. */
bool network_state_is_tunnel(const struct network_state *state, unsigned index);
