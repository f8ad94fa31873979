/* Says what belongs to the tunnel, has the other parts planned, and finds the clashes. */
#include "planner.h"

#include <assert.h>
#include <stdlib.h>

enum link_role planner_role_of(const struct planner *planner, unsigned index)
{
    const struct local_link *link = network_state_find_link(planner->state, index);
    return link ? planner->roles[link - planner->state->links] : ROLE_NONE;
}

bool planner_is_bypassed_link(const struct planner *planner, unsigned index)
{
    const struct local_link *link = network_state_find_link(planner->state, index);
    return link && index != planner->policy->tunnel_index &&
           exceptions_name_link(planner->policy->exceptions, link->name);
}

const struct prefix *planner_find_named(const struct planner *planner, const struct prefix *network)
{
    const struct prefix *best = NULL;
    for (size_t i = 0; i < planner->named_count; i++)
        if (prefix_covers(&planner->named[i], network) &&
            (!best || planner->named[i].length > best->length))
            best = &planner->named[i];
    return best;
}

static bool is_own_address(const struct settings *settings, const struct ip_address *ip)
{
    for (size_t i = 0; i < settings->address_count; i++)
        if (ip_equal(&settings->addresses[i].ip, ip))
            return true;
    return false;
}

bool planner_is_reached_by_tunnel(const struct planner *planner, const struct ip_address *ip)
{
    const struct settings *settings = planner->settings;
    return is_own_address(settings, ip) ||
           prefixes_contain(settings->subnets, settings->subnet_count, ip);
}

unsigned planner_uplink_with(const struct planner *planner, const struct ip_address *ip)
{
    for (size_t i = 0; i < planner->state->address_count; i++) {
        const struct local_address *address = &planner->state->addresses[i];
        if (ip_equal(&address->ip, ip) && planner_role_of(planner, address->index) == ROLE_UPLINK)
            return address->index;
    }
    return 0;
}

static bool is_local_network(const struct planner *planner, const struct prefix *network)
{
    const struct local_networks *local = &planner->plan->filter.local_networks;
    for (size_t i = 0; i < local->network_count; i++)
        if (prefix_equal(&local->networks[i].network, network) &&
            planner_role_of(planner, local->networks[i].index) != ROLE_TUNNEL)
            return true;
    return false;
}

/* A full tunnel needs `local-lan` to reach any local network, so there the setting says nothing
 * about this case. */
bool planner_yields(const struct planner *planner, const struct prefix *named)
{
    const struct settings *settings = planner->settings;
    return planner->policy->exceptions->local_lan && !planner->policy->full_tunnel &&
           is_local_network(planner, named) &&
           !prefixes_cover(settings->dns, settings->dns_count, named);
}

bool planner_would_loop(const struct planner *planner, const struct local_route *route)
{
    struct prefix host = prefix_of_host(&route->network.ip);
    return planner->policy->full_tunnel && planner->unknown_tunnel != 0 &&
           route->index != planner->unknown_tunnel && route->gateway.version != 0 &&
           prefix_equal(&route->network, &host) &&
           planner_role_of(planner, route->index) == ROLE_UPLINK &&
           !planner_is_bypassed(planner, &host) && !planner_find_named(planner, &host);
}

static void name(struct planner *planner, const struct prefix *network)
{
    assert(planner->named_count < COUNT_OF(planner->named));
    if (!planner_is_in_subnet(planner, network))
        planner->named[planner->named_count++] = prefix_network(network);
}

static void name_networks(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    for (size_t i = 0; i < settings->address_count; i++)
        name(planner, &settings->addresses[i]);
    for (size_t i = 0; i < settings->dns_count; i++)
        name(planner, &settings->dns[i]);
    for (size_t i = 0; i < planner->policy->routes.count; i++)
        name(planner, &planner->policy->routes.items[i]);
    planner->firm_count = planner->named_count;
    for (size_t i = 0; i < settings->route_count; i++)
        if (!planner_is_bypassed(planner, &settings->routes[i]))
            name(planner, &settings->routes[i]);
}

static bool has_address(const struct network_state *state, const struct ip_address *ip)
{
    for (size_t i = 0; i < state->address_count; i++)
        if (ip_equal(&state->addresses[i].ip, ip))
            return true;
    return false;
}

/* If the tunnel's name server runs on this very host, it must be able to ask other servers. */
static void plan_dns(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    struct dns_filter_plan *dns = &planner->plan->dns;
    *dns = (struct dns_filter_plan){.tunnel_index = planner->policy->tunnel_index,
                                    .servers = {settings->dns, settings->dns_count},
                                    .networks = {settings->addresses, settings->address_count},
                                    .subnets = {settings->subnets, settings->subnet_count},
                                    .uplinks = &planner->plan->filter.uplinks};
    for (size_t i = 0; i < settings->dns_count; i++)
        dns->host_is_server |= has_address(planner->state, &settings->dns[i].ip) ||
                               is_own_address(settings, &settings->dns[i].ip);
}

static void plan_firewall(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    struct client_firewall *firewall = &planner->plan->firewall;
    *firewall = (struct client_firewall){
        planner->policy->tunnel_index, .addresses = {settings->addresses, settings->address_count}};
    for (size_t i = 0; i < planner->state->address_count; i++) {
        const struct local_address *address = &planner->state->addresses[i];
        if (address->index != firewall->tunnel_index && is_own_address(settings, &address->ip))
            link_set_add(&firewall->sharing_links, address->index);
    }
}

static void add_clash(struct planner *planner, struct route_clash clash)
{
    struct host_plan *plan = planner->plan;
    if (plan->clash_count < CLASHES_MAX)
        plan->clashes[plan->clash_count++] = clash;
}

static void find_address_clashes(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    for (size_t i = 0; i < planner->state->address_count; i++) {
        const struct local_address *address = &planner->state->addresses[i];
        struct prefix host = prefix_of_host(&address->ip);
        for (size_t j = 0; j < settings->server_address_count; j++)
            if (ip_equal(&settings->server_addresses[j].ip, &address->ip) &&
                planner_role_of(planner, address->index) != ROLE_TUNNEL)
                add_clash(planner,
                          (struct route_clash){host, host, address->index, CLASH_OWN_ADDRESS});
    }
}

static void find_route_clash(struct planner *planner, const struct local_route *route)
{
    const struct prefix *network = &route->network;
    if (planner_would_loop(planner, route))
        add_clash(planner, (struct route_clash){*network, *network, planner->unknown_tunnel,
                                                CLASH_OTHER_VPN});
    if (!route->in_main_table || route->index == planner->policy->tunnel_index ||
        planner_is_in_subnet(planner, network))
        return;
    const struct prefix *named = planner_find_named(planner, network);
    if (!named)
        return;
    bool equal = prefix_equal(named, network);
    bool excepted =
        planner_is_bypassed(planner, network) || planner_is_bypassed_link(planner, route->index);
    if (!equal && (route->of_tunnel || excepted))
        return;
    enum clash_outcome outcome = CLASH_KEPT;
    if (route->of_tunnel)
        outcome = CLASH_OTHER_TUNNEL;
    else if (equal ? planner_yields(planner, named) : is_local_network(planner, network))
        outcome = !equal && planner_role_of(planner, route->index) == ROLE_CONTAINERS
                      ? CLASH_CONTAINERS
                      : CLASH_LOCAL_LAN;
    add_clash(planner, (struct route_clash){*named, *network, route->index, outcome});
}

static void plan_all(struct planner *planner)
{
    struct host_plan *plan = planner->plan;
    plan->interface = (struct interface_plan){0};
    plan->routing.tunnel_index = planner->policy->tunnel_index;
    plan->routing.route_count = plan->routing.rule_count = plan->clash_count = 0;
    name_networks(planner);
    plan_filter(planner);
    plan_dns(planner);
    plan_firewall(planner);
    if (planner->settings->address_count == 0)
        return;
    plan_routes(planner);
    plan_rules(planner);
    find_address_clashes(planner);
    for (size_t i = 0; i < planner->state->route_count && plan->clash_count < CLASHES_MAX; i++)
        find_route_clash(planner, &planner->state->routes[i]);
}

bool host_plan_make(const struct host_policy *policy, const struct settings *settings,
                    const struct network_state *state, struct host_plan *plan, struct error *error)
{
    enum link_role *roles = link_roles_find(policy, state);
    if (!roles)
        return fail(error, "out of memory");
    plan_all(&(struct planner){policy, settings, state, roles, plan, .named_count = 0});
    free(roles);
    return true;
}
