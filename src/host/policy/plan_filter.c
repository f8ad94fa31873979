/* What may leave outside the tunnel. The routes and rules are derived from the same answer. */
#include "planner.h"

#include <linux/rtnetlink.h>
#include <stdlib.h>

/* How far before its own rule another VPN puts the one that spares its sockets. */
enum { RULE_GROUP_SPAN = 100 };

static void plan_links(struct planner *planner)
{
    struct leak_filter_plan *filter = &planner->plan->filter;
    for (size_t i = 0; i < planner->state->link_count; i++) {
        unsigned index = planner->state->links[i].index;
        enum link_role role = planner->roles[i];
        if (role == ROLE_UPLINK)
            link_set_add(&filter->uplinks, index);
        else if (role == ROLE_TUNNEL || planner_is_bypassed_link(planner, index))
            link_set_add(&filter->open_links, index);
    }
}

/* By their networks, so that a link which later becomes an uplink is not open to the world. */
static void plan_inside(struct planner *planner)
{
    struct leak_filter_plan *filter = &planner->plan->filter;
    for (size_t i = 0; i < planner->state->route_count; i++) {
        const struct local_route *route = &planner->state->routes[i];
        enum link_role role = planner_role_of(planner, route->index);
        if ((role != ROLE_INSIDE && role != ROLE_CONTAINERS) ||
            prefix_scope(&route->network) < SCOPE_PRIVATE)
            continue;
        link_set_add(&filter->inside_links, route->index);
        local_networks_add(&filter->inside_networks, &route->network, route->index);
    }
}

/* Of an uplink, `bypass` spares the networks that it has routes to, but not its default route. */
static bool is_local(const struct planner *planner, const struct local_route *route)
{
    const struct settings *settings = planner->settings;
    enum link_role role = planner_role_of(planner, route->index);
    if (prefixes_cover(settings->addresses, settings->address_count, &route->network))
        return false;
    if (role == ROLE_CONTAINERS)
        return route->in_main_table && route->gateway.version == 0 &&
               prefix_scope(&route->network) >= SCOPE_PRIVATE;
    return role == ROLE_UPLINK && route->network.length > 0 &&
           planner_is_bypassed_link(planner, route->index);
}

static void plan_local_networks(struct planner *planner)
{
    const struct settings *settings = planner->settings;
    struct local_networks *local = &planner->plan->filter.local_networks;
    struct local_networks_query query = {.tunnel_index = planner->policy->tunnel_index,
                                         .local_lan = planner->policy->exceptions->local_lan,
                                         .subnets = settings->subnets,
                                         .subnet_count = settings->subnet_count,
                                         .tunnel_networks = settings->addresses,
                                         .tunnel_network_count = settings->address_count};
    local_networks_select(&query, planner->state, local);
    planner->has_lan = local->network_count > 0;
    for (size_t i = 0; i < planner->state->route_count; i++) {
        const struct local_route *route = &planner->state->routes[i];
        if (is_local(planner, route))
            local_networks_add(local, &route->network, route->index);
    }
}

static int narrowest_first(const void *left, const void *right)
{
    const struct destination_rule *a = left, *b = right;
    return b->network.length - a->network.length ?: a->outside - b->outside
                                                    ?: memcmp(&a->network, &b->network, sizeof a->network);
}

static void plan_destinations(struct planner *planner)
{
    const struct exceptions *exceptions = planner->policy->exceptions;
    struct leak_filter_plan *filter = &planner->plan->filter;
    struct destination_rule *rules = filter->destinations;
    size_t count = 0;
    for (size_t i = 0; i < exceptions->network_count; i++)
        rules[count++] = (struct destination_rule){exceptions->networks[i], true};
    for (size_t i = 0; i < planner->firm_count; i++)
        if (planner_is_bypassed(planner, &planner->named[i]))
            rules[count++] = (struct destination_rule){planner->named[i], false};
    qsort(rules, count, sizeof *rules, narrowest_first);
    filter->destination_count = count;
}

static bool is_on_a_link(const struct planner *planner, const struct ip_address *ip)
{
    for (size_t i = 0; i < planner->state->address_count; i++) {
        const struct local_address *address = &planner->state->addresses[i];
        if (ip_equal(&address->ip, ip) && planner_role_of(planner, address->index) != ROLE_TUNNEL)
            return true;
    }
    return ip_scope(ip) == SCOPE_LINK;
}

static void plan_connections(struct planner *planner)
{
    const struct host_policy *policy = planner->policy;
    struct leak_filter_plan *filter = &planner->plan->filter;
    bool doubts = policy->subnets_unknown && planner->settings->address_count == 0;
    for (size_t i = 0; i < policy->accepted.count; i++) {
        const struct ip_address *local = &policy->accepted.items[i].local.ip;
        if (is_on_a_link(planner, local) && !planner_is_reached_by_tunnel(planner, local) &&
            !(doubts && ip_scope(local) == SCOPE_PRIVATE))
            filter->connections[filter->connection_count++] = policy->accepted.items[i];
    }
    filter->inbound_count = policy->exceptions->inbound_count;
    memcpy(filter->inbound, policy->exceptions->inbound, sizeof filter->inbound);
}

static bool has_routes_in(const struct network_state *state, unsigned index, uint32_t table)
{
    for (size_t i = 0; i < state->route_count; i++)
        if (state->routes[i].index == index && state->routes[i].table == table)
            return true;
    return false;
}

static bool add_socket_mark(struct leak_filter_plan *filter, const struct routing_rule *rule)
{
    struct socket_mark mark = {rule->mark & rule->mark_mask, rule->mark_mask};
    for (size_t i = 0; i < filter->mark_count; i++)
        if (filter->marks[i].value == mark.value && filter->marks[i].mask == mark.mask)
            return true;
    if (mark.value == 0 || filter->mark_count == COUNT_OF(filter->marks))
        return false;
    filter->marks[filter->mark_count++] = mark;
    return true;
}

/* A VPN that routes by a table of its own marks its sockets, and its rules show with what:
 *
 *     not fwmark MARK lookup TABLE       or       fwmark MARK lookup main
 *                                                 lookup TABLE */
static bool plan_socket_marks(struct planner *planner, unsigned index)
{
    const struct routing_rule *rules = planner->state->rules.items;
    struct leak_filter_plan *filter = &planner->plan->filter;
    bool found = false;
    for (size_t i = 0; i < planner->state->rules.count; i++) {
        const struct routing_rule *rule = &rules[i];
        if (rule->action != RULE_LOOKUP || rule->target == RT_TABLE_MAIN || rule->from.length > 0 ||
            !has_routes_in(planner->state, index, rule->target))
            continue;
        if (rule->inverted)
            found |= add_socket_mark(filter, rule);
        for (size_t j = 0; rule->mark_mask == 0 && j < i; j++)
            if (rules[j].action == RULE_LOOKUP && rules[j].target == RT_TABLE_MAIN &&
                !rules[j].inverted && rule->priority - rules[j].priority <= RULE_GROUP_SPAN)
                found |= add_socket_mark(filter, &rules[j]);
    }
    return found;
}

static bool leads_to_server(const struct planner *planner, unsigned index)
{
    for (size_t i = 0; i < planner->state->route_count; i++)
        if (planner->state->routes[i].index == index &&
            route_leads_to_server(planner->policy, &planner->state->routes[i]))
            return true;
    return false;
}

/* A translator (464XLAT) turns IPv4 into IPv6 from one address, which is routed back to it. */
static bool plan_translator(struct planner *planner, unsigned index)
{
    const struct network_state *state = planner->state;
    struct leak_filter_plan *filter = &planner->plan->filter;
    for (const struct local_route *route = state->routes;
         route < state->routes + state->route_count; route++) {
        struct prefix host = prefix_of_host(&route->network.ip);
        if (route->index != index || host.ip.version != 6 || route->gateway.version != 0 ||
            !prefix_equal(&route->network, &host) ||
            planner_uplink_with(planner, &host.ip) == index ||
            filter->translator_count == COUNT_OF(filter->translators))
            continue;
        filter->translators[filter->translator_count++] = (struct local_network){host, index};
        local_networks_add(&filter->local_networks, &host, index);
        return true;
    }
    return false;
}

/* All that enters such a link has passed the filter, so what comes out of it may pass too. But a
 * tunnel to a host that belongs to our own runs inside ours. */
static void plan_tunnel_link(struct planner *planner, const struct local_link *link)
{
    struct leak_filter_plan *filter = &planner->plan->filter;
    bool carries_us = leads_to_server(planner, link->index);
    if (!carries_us && !planner_is_bypassed_link(planner, link->index))
        return;
    if (link->kind == LINK_IP_TUNNEL) {
        struct prefix remote = prefix_of_host(&link->underlay.remote);
        if (!planner_find_named(planner, &remote) &&
            filter->underlay_count < COUNT_OF(filter->underlays))
            filter->underlays[filter->underlay_count++] = link->underlay;
    } else if (!plan_socket_marks(planner, link->index) && carries_us &&
               !(link->kind == LINK_TUN && plan_translator(planner, link->index))) {
        planner->unknown_tunnel = link->index;
    }
}

void plan_filter(struct planner *planner)
{
    struct leak_filter_plan *filter = &planner->plan->filter;
    memset(filter, 0, sizeof *filter);
    filter->tunnel_index = planner->policy->tunnel_index;
    plan_links(planner);
    plan_inside(planner);
    plan_local_networks(planner);
    plan_destinations(planner);
    plan_connections(planner);
    for (size_t i = 0; planner->policy->filtered && i < planner->state->link_count; i++) {
        const struct local_link *link = &planner->state->links[i];
        if (link->kind >= LINK_TUN && link->index != filter->tunnel_index &&
            planner->roles[i] != ROLE_TUNNEL)
            plan_tunnel_link(planner, link);
    }
}
