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
        if (role != ROLE_UPLINK && role != ROLE_NONE)
            link_set_add(&filter->inside_links, index);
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

static void plan_connections(struct planner *planner)
{
    const struct host_policy *policy = planner->policy;
    struct leak_filter_plan *filter = &planner->plan->filter;
    bool doubts = policy->subnets_unknown && planner->settings->address_count == 0;
    for (size_t i = 0; i < policy->accepted.count; i++) {
        const struct ip_address *local = &policy->accepted.items[i].local.ip;
        if (planner_uplink_with(planner, local) != 0 &&
            !planner_is_reached_by_tunnel(planner, local) &&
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

/* All that enters such a link has passed the filter, so what comes out of it may pass too. */
static void plan_tunnel_link(struct planner *planner, const struct local_link *link, bool is_uplink)
{
    struct leak_filter_plan *filter = &planner->plan->filter;
    if (link->kind == LINK_IP_TUNNEL && filter->underlay_count < COUNT_OF(filter->underlays))
        filter->underlays[filter->underlay_count++] = link->underlay;
    if ((link->kind != LINK_TUN && link->kind != LINK_WIREGUARD) ||
        plan_socket_marks(planner, link->index) || !is_uplink)
        return;
    planner->unknown_tunnel = link->index;
    if (link->kind == LINK_TUN)
        link_set_add(&filter->translators, link->index);
}

void plan_filter(struct planner *planner)
{
    struct leak_filter_plan *filter = &planner->plan->filter;
    filter->tunnel_index = planner->policy->tunnel_index;
    filter->uplinks.count = filter->inside_links.count = filter->open_links.count = 0;
    filter->translators.count = 0;
    filter->connection_count = filter->underlay_count = filter->mark_count = 0;
    plan_links(planner);
    plan_local_networks(planner);
    plan_destinations(planner);
    plan_connections(planner);
    for (size_t i = 0; i < planner->state->link_count; i++) {
        const struct local_link *link = &planner->state->links[i];
        bool is_uplink = planner->roles[i] == ROLE_UPLINK;
        if (is_uplink || planner_is_bypassed_link(planner, link->index))
            plan_tunnel_link(planner, link, is_uplink);
    }
}
