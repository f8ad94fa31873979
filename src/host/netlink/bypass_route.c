/* Keeps one rule and one table for each link:
 *
 *     from LOCAL fwmark 0 sport 61440-65534 lookup TABLE
 *     default via GATEWAY dev UPLINK table TABLE
 *
 * The filter asks without a mark. The sockets have one, so they keep to the link's own routes.
 * But on a `steered` uplink the host's rules may leave them none, so there a second rule has
 * `oif UPLINK` in place of the mark. */
#include "dtlsvpn/host/netlink/bypass_route.h"

#include "dtlsvpn/host/netlink/return_route.h"
#include "netlink.h"
#include "route_lookup.h"

#include <stdio.h>

enum { TABLE_BASE = 1443700000 }; /* plus the link's index */

static bool look_up(struct nl_sock *netlink, const struct ip_address *destination, unsigned index,
                    uint32_t mark, struct route_answer *route)
{
    return route_lookup(netlink,
                        &(struct route_query){*destination, .interface_index = index, .mark = mark},
                        route);
}

static bool is_tunnel_route(const struct route_answer *route)
{
    return !route->local &&
           (route->metric == NETLINK_ROUTE_METRIC || route->metric == NETLINK_NETWORK_METRIC);
}

static bool is_better(const struct route_answer *route, const struct route_answer *other)
{
    return route->prefix_length != other->prefix_length
               ? route->prefix_length > other->prefix_length
               : route->metric < other->metric;
}

bool bypass_route_find_detour(const struct ip_address *destination, uint32_t mark,
                              struct uplink *link)
{
    *link = (struct uplink){0};
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    struct route_answer route, best = {0};
    if (netlink && !(look_up(netlink, destination, 0, mark, &route) && is_tunnel_route(&route)))
        return true;
    SCOPED(nl_cache) links = NULL;
    if (!netlink || rtnl_link_alloc_cache(netlink, AF_UNSPEC, &links) < 0)
        return false;
    for (struct rtnl_link *each = netlink_first(links); each; each = netlink_next(each)) {
        unsigned index = (unsigned)rtnl_link_get_ifindex(each);
        if (!look_up(netlink, destination, index, mark, &route) || route.interface_index != index ||
            is_tunnel_route(&route) || (link->index != 0 && !is_better(&route, &best)))
            continue;
        best = route;
        *link = (struct uplink){.index = index, .local = route.source, .gateway = route.gateway};
        snprintf(link->name, sizeof link->name, "%s", rtnl_link_get_name(each));
    }
    return link->index != 0;
}

static int add_rule(struct nl_sock *netlink, const struct uplink *uplink, uint32_t table,
                    bool for_sockets)
{
    struct prefix local = prefix_of_host(&uplink->local);
    SCOPED(nl_addr) source = netlink_from_prefix(&local);
    SCOPED(rtnl_rule) rule = rtnl_rule_alloc();
    if (!source || !rule ||
        (for_sockets ? rtnl_rule_set_oif(rule, uplink->name) : rtnl_rule_set_src(rule, source)) < 0)
        return -NLE_NOMEM;
    rtnl_rule_set_family(rule, AF_INET);
    if (!for_sockets)
        rtnl_rule_set_mask(rule, UINT32_MAX);
    rtnl_rule_set_sport_range(rule, BYPASS_PORT_FIRST, BYPASS_PORT_LAST);
    rtnl_rule_set_table(rule, table);
    rtnl_rule_set_action(rule, FR_ACT_TO_TBL);
    rtnl_rule_set_protocol(rule, NETLINK_OUR_PROTOCOL);
    rtnl_rule_set_prio(rule, RETURN_ROUTE_PRIORITY);
    return netlink_ensured(rtnl_rule_add(netlink, rule, NLM_F_EXCL));
}

bool bypass_route_set(const struct uplink *uplink, struct error *error)
{
    if (uplink->local.version != 4)
        return true;
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    uint32_t table = TABLE_BASE + uplink->index;
    struct prefix any = {.ip.version = 4};
    SCOPED(rtnl_route) route = netlink_new_route(&any, uplink->index, &uplink->gateway);
    if (!route)
        return fail(error, "out of memory");
    rtnl_route_set_table(route, table);
    int result = rtnl_route_add(netlink, route, NLM_F_REPLACE);
    if (result >= 0)
        result = add_rule(netlink, uplink, table, false);
    if (result >= 0 && uplink->steered)
        result = add_rule(netlink, uplink, table, true);
    return result >= 0 || fail(error, "cannot add a route and a rule for answers through %s: %s",
                               uplink->name, nl_geterror(result));
}

void bypass_route_sweep(void)
{
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    SCOPED(nl_cache) rules = NULL;
    SCOPED(nl_cache) routes = NULL;
    if (!netlink || rtnl_rule_alloc_cache(netlink, AF_INET, &rules) < 0 ||
        netlink_our_routes(netlink, 0, 0, &routes) < 0)
        return;
    for (struct rtnl_rule *rule = netlink_first(rules); rule; rule = netlink_next(rule))
        if (netlink_is_our_rule(rule) && rtnl_rule_get_table(rule) > TABLE_BASE)
            rtnl_rule_delete(netlink, rule, 0);
    for (struct rtnl_route *route = netlink_first(routes); route; route = netlink_next(route))
        if (rtnl_route_get_table(route) > TABLE_BASE)
            rtnl_route_delete(netlink, route, 0);
}
