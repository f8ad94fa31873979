/* A link has the highest role for which there is any evidence, and the higher ones are trusted
 * less. So a local network cannot talk its link out of being an uplink by adding routes. */
#include "link_roles.h"

#include "dtlsvpn/base/address_scope.h"

#include <stdlib.h>

/* A wider public route is a part of a default route. */
enum { NETWORK_LENGTH_MIN_IPV4 = 8, NETWORK_LENGTH_MIN_IPV6 = 16 };

enum { LOOPBACK_INDEX = 1 };

struct roles {
    const struct host_policy *policy;
    const struct network_state *state;
    enum link_role *items;
};

/* NULL for a link that has no role in any case. */
static enum link_role *find(const struct roles *roles, unsigned index)
{
    const struct local_link *link = network_state_find_link(roles->state, index);
    if (!link || index == LOOPBACK_INDEX || index == roles->policy->tunnel_index)
        return NULL;
    return &roles->items[link - roles->state->links];
}

static void raise_to(enum link_role *role, enum link_role least)
{
    if (role && *role < least)
        *role = least;
}

bool route_leads_to_server(const struct host_policy *policy, const struct local_route *route)
{
    const struct prefix *network = &route->network;
    enum scope scope = prefix_scope(network);
    for (size_t i = 0; scope != SCOPE_LINK && i < policy->server_count; i++)
        if (prefix_contains(network, &policy->servers[i]))
            return true;
    unsigned narrow = network->ip.version == 4 ? NETWORK_LENGTH_MIN_IPV4 : NETWORK_LENGTH_MIN_IPV6;
    return scope == SCOPE_GLOBAL && network->length < narrow;
}

static bool leads_outside(const struct host_policy *policy, const struct local_route *route)
{
    return route_leads_to_server(policy, route) ||
           (route->gateway.version != 0 && prefix_scope(&route->network) == SCOPE_GLOBAL);
}

enum link_role *link_roles_find(const struct host_policy *policy, const struct network_state *state)
{
    struct roles roles = {policy, state, calloc(state->link_count + 1, sizeof *roles.items)};
    if (!roles.items)
        return NULL;
    for (size_t i = 0; i < state->address_count; i++) {
        const struct local_link *link = network_state_find_link(state, state->addresses[i].index);
        if (link)
            raise_to(find(&roles, link->index),
                     link->kind == LINK_BRIDGE ? ROLE_CONTAINERS : ROLE_INSIDE);
    }
    for (const struct local_link *port = state->links; port < state->links + state->link_count;
         port++) {
        enum link_role *bridge = find(&roles, port->master);
        if (bridge && *bridge == ROLE_CONTAINERS && port->kind != LINK_VETH &&
            port->kind != LINK_TUN)
            *bridge = ROLE_INSIDE;
    }
    for (size_t i = 0; i < state->route_count; i++) {
        const struct local_route *route = &state->routes[i];
        if (route->of_tunnel)
            raise_to(find(&roles, route->index), ROLE_TUNNEL);
        else if (leads_outside(policy, route))
            raise_to(find(&roles, route->index), ROLE_UPLINK);
    }
    return roles.items;
}
