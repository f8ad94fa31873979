/* What the parts of host_plan_make() share. They run in the order below, and each reads the plan so
 * far. */
#pragma once

#include "link_roles.h"

#include "dtlsvpn/base/address_scope.h"

enum { NAMED_MAX = NETWORKS_MAX + DNS_SERVERS_MAX + PROFILE_ROUTES_MAX + ROUTES_MAX };

struct planner {
    const struct host_policy *policy;
    const struct settings *settings;
    const struct network_state *state;
    const enum link_role *roles;
    struct host_plan *plan;
    /* The networks that belong to the tunnel by name. First come those that `bypass` cannot take as
     * a part of a wider one: the tunnel's own, its name servers and the profile's routes. */
    struct prefix named[NAMED_MAX];
    size_t named_count;
    size_t firm_count;
    bool has_lan;            /* `local-lan` or a subnet has given a local network */
    unsigned unknown_tunnel; /* an uplink that is a tunnel to we know not where, or 0 */
};

void plan_filter(struct planner *planner);
void plan_routes(struct planner *planner);
void plan_rules(struct planner *planner);

enum link_role planner_role_of(const struct planner *planner, unsigned index);
bool planner_is_bypassed_link(const struct planner *planner, unsigned index);
/* The narrowest named network around `network`, or NULL. */
const struct prefix *planner_find_named(const struct planner *planner,
                                        const struct prefix *network);
/* Whether it is one of the tunnel's addresses, or in a subnet: callers come through the tunnel. */
bool planner_is_reached_by_tunnel(const struct planner *planner, const struct ip_address *ip);
/* The uplink that has this address, or 0. */
unsigned planner_uplink_with(const struct planner *planner, const struct ip_address *ip);
/* Whether `local-lan` gives a named network to a local one that equals it. */
bool planner_yields(const struct planner *planner, const struct prefix *named);
/* Whether it seems to be that tunnel's route to its server, and the profile does not spare it. Such
 * packets go nowhere: in our tunnel they would loop, and a hostile LAN can bring the same route. */
bool planner_would_loop(const struct planner *planner, const struct local_route *route);
void planner_add_route(struct planner *planner, struct planned_route route);

static inline bool planner_is_in_subnet(const struct planner *planner, const struct prefix *network)
{
    return prefixes_cover(planner->settings->subnets, planner->settings->subnet_count, network);
}

static inline bool planner_is_bypassed(const struct planner *planner, const struct prefix *network)
{
    const struct exceptions *exceptions = planner->policy->exceptions;
    return prefixes_cover(exceptions->networks, exceptions->network_count, network);
}
