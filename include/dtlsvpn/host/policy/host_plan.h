/* The host policy: what a client's host should look like, worked out without I/O.
 *
 * - What this host or those behind it start goes into the tunnel, or nowhere.
 * - What came in on a link is answered on that link. On an uplink that holds for the profile's
 *   `inbound` ports, and for connections that are older than the tunnel.
 * - No route from a local network takes traffic that belongs to the tunnel.
 * - Every other exception is named in the profile. */
#pragma once

#include "dtlsvpn/host/dns/dns_filter.h"
#include "dtlsvpn/host/firewall/client_firewall.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/netlink/interface.h"
#include "dtlsvpn/host/netlink/policy_routing.h"
#include "dtlsvpn/tunnel/settings.h"

enum {
    CLASHES_MAX = 16,
    INTERFACE_ROUTES_MAX = 4 * ROUTES_MAX,
};

/* What the profile says, and what the daemon knows beside the host's state. */
struct host_policy {
    unsigned tunnel_index; /* 0 for a kill switch without a daemon */
    char tunnel_name[IFNAMSIZ];
    bool full_tunnel;
    bool filtered;    /* by a leak filter */
    bool fail_closed; /* without a split tunnel's device, its own traffic goes nowhere */
    /* A private address may be in a subnet that the server has yet to name, so a connection to it
     * may have come through an earlier daemon's tunnel. */
    bool subnets_unknown;
    const struct exceptions *exceptions;
    struct prefix_span routes;
    const struct ip_address *servers; /* a link that leads to one is an uplink */
    size_t server_count;
    struct accepted_connections accepted; /* as they were before the tunnel */
};

enum clash_outcome {
    CLASH_KEPT,         /* the tunnel has the traffic */
    CLASH_LOCAL_LAN,    /* that setting leaves it to the link */
    CLASH_CONTAINERS,   /* it stays with this host's containers */
    CLASH_OTHER_TUNNEL, /* another profile has the very same network */
    CLASH_OWN_ADDRESS,  /* a link has the server's address in the tunnel, and always wins */
    CLASH_OTHER_VPN,    /* an uplink that is itself a tunnel seems to connect there */
};

/* Something of the host's that claims a part of what belongs to the tunnel. No padding. */
struct route_clash {
    struct prefix pushed;
    struct prefix local;
    unsigned index; /* of the link */
    enum clash_outcome outcome;
};

struct host_plan {
    /* These four are empty until the settings have an address. */
    struct interface_plan interface; /* points into the settings and to `interface_routes` */
    struct routing_plan routing;
    struct client_firewall firewall;
    struct dns_filter_plan dns; /* points into the settings */
    struct leak_filter_plan filter;

    struct route_clash clashes[CLASHES_MAX];
    size_t clash_count;

    struct prefix interface_routes[INTERFACE_ROUTES_MAX];
};

/* Fails only without memory, and then leaves the plan as it was. */
MUST_CHECK bool host_plan_make(const struct host_policy *policy, const struct settings *settings,
                               const struct network_state *state, struct host_plan *plan,
                               struct error *error);
