/* What each of the host's links is for. */
#pragma once

#include "dtlsvpn/host/policy/host_plan.h"

enum link_role {
    ROLE_NONE,       /* it has no address; or it is loopback, or our own device */
    ROLE_CONTAINERS, /* a bridge that leads to this host's containers and virtual machines alone */
    ROLE_INSIDE,     /* it leads to a network behind this host, or to an overlay */
    ROLE_UPLINK,     /* it leads to the server or to the internet */
    ROLE_TUNNEL,     /* another dtlsvpnd's device */
};

/* One for each of the state's links, to be freed. NULL without memory. */
enum link_role *link_roles_find(const struct host_policy *policy,
                                const struct network_state *state);

/* Whether it covers an address of the server's, or is a default route, whole or in halves. */
bool route_leads_to_server(const struct host_policy *policy, const struct local_route *route);
