/* The tunnel gets what the server has named, and a full tunnel all the rest too. The host's own
 * routes have a say only where the plan hands a network back to them. */
#include "dtlsvpn/host/netlink/host_plan.h"

#include "dtlsvpn/base/address_scope.h"

#include <assert.h>

struct planner {
    const struct host_policy *policy;
    const struct settings *settings;
    const struct network_state *state;
    struct host_plan *plan;
    struct prefix named[NETWORKS_MAX + DNS_SERVERS_MAX + ROUTES_MAX];
    size_t named_count;
};

/* On any local network, programs find their neighbours by these. */
static const struct prefix discovery[] = {
    {{{169, 254}, 4}, 16},
    {{{224}, 4}, 24},
    {{{239}, 4}, 8},
    {{{255, 255, 255, 255}, 4}, 32},
};

static bool is_in_subnet(const struct planner *planner, const struct prefix *network)
{
    return prefixes_cover(planner->settings->subnets, planner->settings->subnet_count, network);
}

static bool is_local_network(const struct planner *planner, const struct prefix *network)
{
    const struct local_networks *local_networks = &planner->plan->local_networks;
    for (size_t i = 0; i < local_networks->network_count; i++)
        if (prefix_equal(&local_networks->networks[i].network, network) &&
            !network_state_is_tunnel(planner->state, local_networks->networks[i].index))
            return true;
    return false;
}

static void add_named(struct planner *planner, const struct prefix *list, size_t count)
{
    assert(planner->named_count + count <= COUNT_OF(planner->named));
    for (size_t i = 0; i < count; i++)
        if (!is_in_subnet(planner, &list[i]))
            planner->named[planner->named_count++] = prefix_network(&list[i]);
}

/* The narrowest that the server has named around `network`, or NULL. */
static const struct prefix *find_named(const struct planner *planner, const struct prefix *network)
{
    const struct prefix *best = NULL;
    for (size_t i = 0; i < planner->named_count; i++)
        if (prefix_covers(&planner->named[i], network) &&
            (!best || planner->named[i].length > best->length))
            best = &planner->named[i];
    return best;
}

/* Whether the local network wins a route that equals it. A full tunnel needs `local-lan` to reach
 * any local network, so there the setting says nothing about this case. */
static bool yields(const struct planner *planner, const struct prefix *named)
{
    const struct settings *settings = planner->settings;
    return !planner->policy->full_tunnel && is_local_network(planner, named) &&
           !prefixes_cover(settings->dns, settings->dns_count, named);
}

static void add_route(struct planner *planner, const struct prefix *network, enum route_kind kind)
{
    struct routing_plan *routing = &planner->plan->routing;
    if (routing->route_count < COUNT_OF(routing->routes))
        routing->routes[routing->route_count++] =
            (struct planned_route){kind, prefix_network(network)};
}

static void add_rule(struct planner *planner, enum rule_kind kind, struct prefix source)
{
    struct routing_plan *routing = &planner->plan->routing;
    if (routing->rule_count < COUNT_OF(routing->rules))
        routing->rules[routing->rule_count++] = (struct planned_rule){kind, source};
}

static void route_to_tunnel(struct planner *planner, const struct prefix *network)
{
    add_route(planner, network, ROUTE_TUNNEL);
    if (planner->policy->fail_closed)
        add_route(planner, network, ROUTE_FALLBACK_UNREACHABLE);
}

static void hand_back(struct planner *planner, const struct prefix *network)
{
    add_route(planner, network, ROUTE_THROW);
    if (planner->policy->fail_closed)
        add_route(planner, network, ROUTE_FALLBACK_THROW);
}

static void plan_full_routes(struct planner *planner)
{
    const struct local_networks *local_networks = &planner->plan->local_networks;
    add_route(planner, &(struct prefix){.ip.version = 4}, ROUTE_TUNNEL);
    add_route(planner, &(struct prefix){.ip.version = 6}, ROUTE_TUNNEL);
    for (size_t i = 0; i < local_networks->network_count; i++)
        add_route(planner, &local_networks->networks[i].network, ROUTE_THROW);
    for (size_t i = 0; local_networks->network_count > 0 && i < COUNT_OF(discovery); i++)
        add_route(planner, &discovery[i], ROUTE_THROW);
}

/* Split tunnels share a table, so a subnet is handed back even if only another's route covers it.
 * Another dtlsvpnd's narrower route, such as a server's to its clients, keeps what it has. */
static void plan_split_routes(struct planner *planner)
{
    const struct local_networks *local_networks = &planner->plan->local_networks;
    for (size_t i = 0; i < planner->settings->subnet_count; i++)
        hand_back(planner, &planner->settings->subnets[i]);
    for (size_t i = 0; i < local_networks->network_count; i++)
        if (find_named(planner, &local_networks->networks[i].network))
            hand_back(planner, &local_networks->networks[i].network);
    for (size_t i = 0; i < planner->state->route_count; i++) {
        const struct local_route *route = &planner->state->routes[i];
        if (route->of_tunnel && route->index != planner->policy->tunnel_index &&
            find_named(planner, &route->network))
            hand_back(planner, &route->network);
    }
}

/* An address in a subnet is reached through the tunnel, and so answers through it. A split
 * tunnel's sockets have no mark, so where it is an uplink's too, this rule is their way out. */
static bool uses_host_tables(const struct planner *planner, const struct local_address *address)
{
    struct prefix host = prefix_of_host(&address->ip);
    if (address->index == planner->policy->tunnel_index)
        return false;
    if (planner->policy->full_tunnel)
        return !is_in_subnet(planner, &host);
    return !network_state_is_tunnel(planner->state, address->index) &&
           (!is_in_subnet(planner, &host) ||
            network_state_has_default_route(planner->state, address->index));
}

static void plan_own_source(struct planner *planner, struct prefix source)
{
    add_rule(planner, RULE_OWN_SOURCE, source);
    if (planner->policy->fail_closed)
        add_rule(planner, RULE_FALLBACK, source);
}

static void plan_rules(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    bool full = planner->policy->full_tunnel;
    for (uint16_t version = 4; version <= 6; version += 2) {
        struct prefix any = {.ip.version = version};
        add_rule(planner, RULE_END, any);
        add_rule(planner, RULE_TABLE, any);
        if (full)
            add_rule(planner, RULE_MARK, any);
        if (version == 4)
            add_rule(planner, RULE_DHCP, any);
    }
    for (size_t i = 0; !full && i < settings->address_count; i++)
        plan_own_source(planner, prefix_of_host(&settings->addresses[i].ip));
    for (size_t i = 0; !full && i < settings->subnet_count; i++)
        plan_own_source(planner, prefix_network(&settings->subnets[i]));
    for (size_t i = 0; i < planner->state->address_count; i++)
        if (uses_host_tables(planner, &planner->state->addresses[i]))
            add_rule(planner, RULE_LINK_SOURCE, prefix_of_host(&planner->state->addresses[i].ip));
}

static void find_clashes(struct planner *planner)
{
    struct host_plan *plan = planner->plan;
    for (size_t i = 0; i < planner->state->route_count && plan->clash_count < CLASHES_MAX; i++) {
        const struct local_route *route = &planner->state->routes[i];
        if (route->of_tunnel || route->index == planner->policy->tunnel_index ||
            is_in_subnet(planner, &route->network))
            continue;
        const struct prefix *named = find_named(planner, &route->network);
        if (!named)
            continue;
        bool yielded = prefix_equal(named, &route->network)
                           ? yields(planner, named)
                           : is_local_network(planner, &route->network);
        plan->clashes[plan->clash_count++] =
            (struct route_clash){*named, route->network, route->index, yielded};
    }
}

void host_plan_make(const struct host_policy *policy, const struct settings *settings,
                    const struct network_state *state, struct host_plan *plan)
{
    struct local_networks_query query = {.tunnel_index = policy->tunnel_index,
                                         .local_lan = policy->local_lan,
                                         .subnets = settings->subnets,
                                         .subnet_count = settings->subnet_count,
                                         .tunnel_networks = settings->addresses,
                                         .tunnel_network_count = settings->address_count};
    local_networks_select(&query, state, &plan->local_networks);
    plan->routing.tunnel_index = policy->tunnel_index;
    plan->routing.full_tunnel = policy->full_tunnel;
    plan->routing.route_count = plan->routing.rule_count = plan->clash_count = 0;
    if (settings->address_count == 0)
        return;

    struct planner planner = {policy, settings, state, plan, .named_count = 0};
    add_named(&planner, settings->addresses, settings->address_count);
    add_named(&planner, settings->dns, settings->dns_count);
    add_named(&planner, settings->routes, settings->route_count);
    for (size_t i = 0; i < planner.named_count; i++)
        if (!yields(&planner, &planner.named[i]))
            route_to_tunnel(&planner, &planner.named[i]);
    if (policy->full_tunnel)
        plan_full_routes(&planner);
    else
        plan_split_routes(&planner);
    plan_rules(&planner);
    find_clashes(&planner);
}
