/* Which routes, rules and firewall exceptions a client's host should have. No I/O. */
#pragma once

#include "dtlsvpn/host/netlink/local_networks.h"
#include "dtlsvpn/host/netlink/policy_routing.h"
#include "dtlsvpn/tunnel/settings.h"

enum { CLASHES_MAX = 16 };

/* What the profile says. */
struct host_policy {
    unsigned tunnel_index;
    bool full_tunnel;
    bool local_lan;
    bool fail_closed; /* without a split tunnel's device, its own traffic goes nowhere */
};

/* A route of the host's that would take a part of what the server has named. No padding. */
struct route_clash {
    struct prefix pushed;
    struct prefix local;
    unsigned index;   /* of the local route's interface */
    unsigned yielded; /* whether `local-lan` has given it to the local network */
};

struct host_plan {
    struct routing_plan routing;          /* empty until the settings have an address */
    struct local_networks local_networks; /* what a leak filter lets out */
    struct route_clash clashes[CLASHES_MAX];
    size_t clash_count;
};

void host_plan_make(const struct host_policy *policy, const struct settings *settings,
                    const struct network_state *state, struct host_plan *plan);
