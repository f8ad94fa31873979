/* Each link's route to one address, in whichever table the host keeps it. */
#pragma once

#include "route_lookup.h"

#include "dtlsvpn/base/limits.h"

enum { TUNNEL_DEVICES_MAX = 64 };

/* The host as it is at one moment. It holds no routes: they may be a million. */
struct link_routes {
    struct nl_sock *netlink;
    struct nl_cache *links;
    struct nl_cache *addresses;
    struct nl_cache *rules; /* only the host's own that pick a table by source or by mark */
    uint32_t mark;          /* that the sockets will have */
    unsigned tunnel_index;  /* 0 unless the search is a daemon's */
    unsigned tunnels[TUNNEL_DEVICES_MAX]; /* the devices of every dtlsvpnd */
    size_t tunnel_count;
};

/* What is known of an address before any one link is looked at. */
struct destination {
    struct ip_address ip;
    struct route_answer kernel_choice; /* zeros if it has none */
    /* The `default from PREFIX` routes of links that have no address in that prefix themselves. */
    struct route_answer delegated[PATHS_MAX];
    size_t delegated_count;
};

/* Close it even after a failure. */
MUST_CHECK bool link_routes_open(struct link_routes *routes, uint32_t mark, unsigned tunnel_index,
                                 struct error *error);
void link_routes_close(struct link_routes *routes);

struct destination link_routes_destination(const struct link_routes *routes,
                                           const struct ip_address *ip);

/* The route that any socket on the link would get. Failing that, one that takes a certain source
 * address or mark. Fails if there is none, or no source address that an answer would reach. */
MUST_CHECK bool link_routes_find(const struct link_routes *routes, unsigned index,
                                 const struct destination *destination, struct route_answer *route);

/* Whether the host picks tables by firewall marks in this IP version. */
bool link_routes_depend_on_marks(const struct link_routes *routes, uint16_t version);

/* Whether `ip` is in the network of one of the link's addresses. */
bool link_routes_is_neighbour(const struct link_routes *routes, unsigned index,
                              const struct ip_address *ip);
