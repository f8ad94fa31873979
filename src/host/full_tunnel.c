/* Keeps these rules for each IP version, and one table:
 *
 *     4434: fwmark 4433 goto 4439
 *     4435: ipproto udp sport 68 dport 67 goto 4439    IPv4 only
 *     4436: from ADDRESS goto 4439                     for each other address of the host
 *     4438: lookup TABLE
 *     4439: nop
 *
 *     default dev TUNNEL table TABLE
 *     throw NEARBY table TABLE
 *
 * A strict reverse-path filter asks the rules for the way back from each ARP request and each
 * answer to a marked socket, and asks without the mark: hence 4436. The fence stops whatever else
 * takes that way. */
#include "dtlsvpn/host/full_tunnel.h"

#include "dtlsvpn/host/fence.h"
#include "netlink.h"

#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>

enum {
    TABLE = 1443300000, /* just below those of the return routes */
    DHCP_SERVER_PORT = 67,
    DHCP_CLIENT_PORT = 68,
    TUNNEL_METRIC = 1,
    THROW_METRIC = 2,
};

enum priority {
    PRIORITY_MARK = 4434,
    PRIORITY_DHCP,
    PRIORITY_SOURCE,
    PRIORITY_TABLE = 4438,
    PRIORITY_END,
};

/* With any nearby network, programs find their neighbours by these. */
static const struct prefix discovery[] = {
    {{{169, 254}, 4}, 16},
    {{{224}, 4}, 24},
    {{{239}, 4}, 8},
    {{{255, 255, 255, 255}, 4}, 32},
};

static int add_rule(struct nl_sock *netlink, int family, enum priority priority,
                    const struct ip_address *source)
{
    SCOPED(rtnl_rule) rule = rtnl_rule_alloc();
    if (!rule)
        return -NLE_NOMEM;
    rtnl_rule_set_family(rule, family);
    rtnl_rule_set_prio(rule, priority);
    rtnl_rule_set_protocol(rule, NETLINK_OUR_PROTOCOL);
    if (priority == PRIORITY_MARK) {
        rtnl_rule_set_mark(rule, FENCE_MARK);
    } else if (priority == PRIORITY_DHCP) {
        rtnl_rule_set_ipproto(rule, IPPROTO_UDP);
        rtnl_rule_set_sport(rule, DHCP_CLIENT_PORT);
        rtnl_rule_set_dport(rule, DHCP_SERVER_PORT);
    } else if (priority == PRIORITY_SOURCE) {
        struct prefix host = prefix_of_host(source);
        SCOPED(nl_addr) address = netlink_from_prefix(&host);
        if (!address || rtnl_rule_set_src(rule, address) < 0)
            return -NLE_NOMEM;
    }
    if (priority < PRIORITY_TABLE) {
        rtnl_rule_set_action(rule, FR_ACT_GOTO);
        rtnl_rule_set_goto(rule, PRIORITY_END);
    } else if (priority == PRIORITY_TABLE) {
        rtnl_rule_set_action(rule, FR_ACT_TO_TBL);
        rtnl_rule_set_table(rule, TABLE);
    } else {
        rtnl_rule_set_action(rule, FR_ACT_NOP);
    }
    return netlink_ensured(rtnl_rule_add(netlink, rule, NLM_F_EXCL));
}

/* The ways round the table come first. */
static int add_rules(struct nl_sock *netlink, int family, const struct nearby *nearby)
{
    int result = add_rule(netlink, family, PRIORITY_END, NULL);
    if (result >= 0)
        result = add_rule(netlink, family, PRIORITY_MARK, NULL);
    if (result >= 0 && family == AF_INET)
        result = add_rule(netlink, family, PRIORITY_DHCP, NULL);
    for (size_t i = 0; result >= 0 && i < nearby->source_count; i++)
        if (ip_family(&nearby->sources[i]) == family)
            result = add_rule(netlink, family, PRIORITY_SOURCE, &nearby->sources[i]);
    return result < 0 ? result : add_rule(netlink, family, PRIORITY_TABLE, NULL);
}

static bool plans_rule(const struct full_tunnel_plan *plan, struct rtnl_rule *rule)
{
    if (rtnl_rule_get_prio(rule) != PRIORITY_SOURCE)
        return true;
    struct prefix source = netlink_to_prefix(rtnl_rule_get_src(rule));
    for (size_t i = 0; i < plan->nearby->source_count; i++)
        if (ip_equal(&plan->nearby->sources[i], &source.ip))
            return true;
    return false;
}

/* Without a plan, all of them. */
static void remove_old_rules(struct nl_sock *netlink, const struct full_tunnel_plan *plan)
{
    SCOPED(nl_cache) rules = NULL;
    if (rtnl_rule_alloc_cache(netlink, AF_UNSPEC, &rules) < 0)
        return;
    for (struct rtnl_rule *rule = netlink_first(rules); rule; rule = netlink_next(rule)) {
        uint32_t priority = rtnl_rule_get_prio(rule);
        if (netlink_is_our_rule(rule) && priority >= PRIORITY_MARK && priority <= PRIORITY_END &&
            !(plan && plans_rule(plan, rule)))
            rtnl_rule_delete(netlink, rule, 0);
    }
}

/* Through the tunnel, or with index 0 on to the next rule. */
static int add_route(struct nl_sock *netlink, const struct prefix *network, unsigned index)
{
    SCOPED(rtnl_route) route = netlink_new_route(network, index, &(struct ip_address){0});
    if (!route)
        return -NLE_NOMEM;
    rtnl_route_set_table(route, TABLE);
    rtnl_route_set_type(route, index != 0 ? RTN_UNICAST : RTN_THROW);
    rtnl_route_set_priority(route, index != 0 ? TUNNEL_METRIC : THROW_METRIC);
    /* With the scope of a link, the kernel would look for the gateways of new routes here. */
    rtnl_route_set_scope(route, RT_SCOPE_UNIVERSE);
    return netlink_ensured(rtnl_route_add(netlink, route, NLM_F_EXCL));
}

static int add_routes(struct nl_sock *netlink, uint16_t version,
                      const struct full_tunnel_plan *plan)
{
    const struct nearby *nearby = plan->nearby;
    int result = 0;
    for (size_t i = 0; result >= 0 && i < plan->kept_count; i++)
        if (plan->kept[i].ip.version == version)
            result = add_route(netlink, &plan->kept[i], plan->tunnel_index);
    for (size_t i = 0; result >= 0 && i < nearby->network_count; i++)
        if (nearby->networks[i].network.ip.version == version)
            result = add_route(netlink, &nearby->networks[i].network, 0);
    for (size_t i = 0; result >= 0 && nearby->network_count > 0 && i < COUNT_OF(discovery); i++)
        if (discovery[i].ip.version == version)
            result = add_route(netlink, &discovery[i], 0);
    struct prefix all = {.ip.version = version};
    return result < 0 ? result : add_route(netlink, &all, plan->tunnel_index);
}

static bool is_listed(const struct prefix *list, size_t count, const struct prefix *network)
{
    for (size_t i = 0; i < count; i++)
        if (prefix_equal(&list[i], network))
            return true;
    return false;
}

static bool plans_route(const struct full_tunnel_plan *plan, struct rtnl_route *route)
{
    struct prefix network = netlink_to_prefix(rtnl_route_get_dst(route));
    if (rtnl_route_get_type(route) != RTN_THROW)
        return network.length == 0 || is_listed(plan->kept, plan->kept_count, &network);
    for (size_t i = 0; i < plan->nearby->network_count; i++)
        if (prefix_equal(&plan->nearby->networks[i].network, &network))
            return true;
    return plan->nearby->network_count > 0 && is_listed(discovery, COUNT_OF(discovery), &network);
}

/* Without a plan, all of them. */
static void remove_old_routes(struct nl_sock *netlink, const struct full_tunnel_plan *plan)
{
    SCOPED(nl_cache) routes = NULL;
    if (netlink_our_routes(netlink, 0, &routes) < 0)
        return;
    for (struct rtnl_route *route = netlink_first(routes); route; route = netlink_next(route))
        if (rtnl_route_get_table(route) == TABLE && !(plan && plans_route(plan, route)))
            rtnl_route_delete(netlink, route, 0);
}

/* In a tunnel without IPv6, programs then fail at once and choose IPv4. The setting goes with the
 * device, where an `unreachable` route would outlast a crash. */
static void borrow_no_ipv6_address(unsigned index)
{
    char name[IFNAMSIZ];
    char path[PATH_MAX];
    if (!if_indextoname(index, name))
        return;
    snprintf(path, sizeof path, "/proc/sys/net/ipv6/conf/%s/use_oif_addrs_only", name);
    FILE *file = fopen(path, "we");
    if (!file)
        return;
    fputs("1", file);
    fclose(file);
}

bool full_tunnel_set(const struct full_tunnel_plan *plan, struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    remove_old_routes(netlink, plan);
    remove_old_rules(netlink, plan);
    borrow_no_ipv6_address(plan->tunnel_index);
    /* This fails where IPv6 is turned off. */
    if (add_routes(netlink, 6, plan) >= 0)
        add_rules(netlink, AF_INET6, plan->nearby);
    int result = add_routes(netlink, 4, plan);
    if (result >= 0)
        result = add_rules(netlink, AF_INET, plan->nearby);
    return result >= 0 ||
           fail(error, "cannot route everything through the tunnel: %s", nl_geterror(result));
}

void full_tunnel_remove(void)
{
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    if (!netlink)
        return;
    remove_old_routes(netlink, NULL);
    remove_old_rules(netlink, NULL);
}
