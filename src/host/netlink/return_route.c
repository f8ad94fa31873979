/* Keeps two rules and one table for each socket:
 *
 *     from all ipproto udp|tcp sport PORT lookup TABLE
 *     from LOCAL to NEIGHBOUR lookup TABLE
 *     SERVER via GATEWAY dev UPLINK table TABLE
 *     GATEWAY dev UPLINK table TABLE
 *
 * The neighbour is the gateway, or a server on the link. The filter would drop its ARP requests
 * once a pushed route or name server has drawn its address into the tunnel. In IPv6 the filter is
 * a firewall's, such as firewalld's, which asks without the port: there the second rule is for the
 * server itself.
 *
 * The table leads to those two alone, so one that a killed daemon has left misroutes nothing else
 * when the port goes to another program. */
#include "dtlsvpn/host/netlink/return_route.h"

#include "netlink.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <netinet/in.h>
#include <unistd.h>

enum {
    /* Plus the port, which so can be read from the number. */
    TABLE_BASE_UDP = 1443300000,
    TABLE_BASE_TCP = 1443500000,
    /* After the rules for the tunnels' own addresses. A link may be given one of those at any time,
     * and what the tunnel sends from it must not follow. */
    NEIGHBOUR_PRIORITY = 4437,
};

static const struct ip_address no_gateway;

static bool is_for_tcp(uint32_t table)
{
    return table >= TABLE_BASE_TCP;
}

static uint32_t port_of(uint32_t table)
{
    return table - (is_for_tcp(table) ? TABLE_BASE_TCP : TABLE_BASE_UDP);
}

static struct rtnl_rule *new_rule(const struct uplink *uplink, uint32_t table)
{
    struct rtnl_rule *rule = rtnl_rule_alloc();
    if (!rule)
        return NULL;
    rtnl_rule_set_family(rule, ip_family(&uplink->remote.ip));
    rtnl_rule_set_protocol(rule, NETLINK_OUR_PROTOCOL);
    rtnl_rule_set_action(rule, FR_ACT_TO_TBL);
    rtnl_rule_set_table(rule, table);
    return rule;
}

static struct rtnl_route *new_route(const struct ip_address *host, unsigned index,
                                    const struct ip_address *gateway, uint32_t table)
{
    struct prefix destination = prefix_of_host(host);
    struct rtnl_route *route = netlink_new_route(&destination, index, gateway);
    if (route)
        rtnl_route_set_table(route, table);
    return route;
}

/* The kernel announces nothing that it refuses, nor an IPv4 route replaced by its equal. */
static int add_pair(struct nl_sock *netlink, struct rtnl_route *route, struct rtnl_rule *rule)
{
    int flags = rtnl_route_get_family(route) == AF_INET ? NLM_F_REPLACE : NLM_F_EXCL;
    int result = netlink_ensured(rtnl_route_add(netlink, route, flags));
    return result < 0 ? result : netlink_ensured(rtnl_rule_add(netlink, rule, NLM_F_EXCL));
}

static int admit_answers(struct nl_sock *netlink, const struct uplink *uplink, uint32_t table)
{
    const struct ip_address *server = &uplink->remote.ip;
    const struct ip_address *via =
        ip_equal(&uplink->gateway, server) ? &no_gateway : &uplink->gateway;
    SCOPED(rtnl_route) route = new_route(server, uplink->index, via, table);
    SCOPED(rtnl_rule) rule = new_rule(uplink, table);
    if (!route || !rule)
        return -NLE_NOMEM;
    rtnl_rule_set_prio(rule, RETURN_ROUTE_PRIORITY);
    /* No `iif lo`, tempting as it is: with it the kernel reads no ports for rp_filter. */
    rtnl_rule_set_ipproto(rule, is_for_tcp(table) ? IPPROTO_TCP : IPPROTO_UDP);
    rtnl_rule_set_sport(rule, (uint16_t)port_of(table));
    return add_pair(netlink, route, rule);
}

static int admit_neighbour(struct nl_sock *netlink, const struct uplink *uplink, uint32_t table)
{
    bool ipv6 = uplink->remote.ip.version == 6;
    if (!ipv6 && uplink->gateway.version == 6) /* which needs no ARP */
        return 0;
    struct prefix local = prefix_of_host(&uplink->local);
    struct prefix neighbour =
        prefix_of_host(uplink->gateway.version == 4 ? &uplink->gateway : &uplink->remote.ip);
    SCOPED(nl_addr) from = netlink_from_prefix(&local);
    SCOPED(nl_addr) to = netlink_from_prefix(&neighbour);
    SCOPED(rtnl_route) route = new_route(&neighbour.ip, uplink->index, &no_gateway, table);
    SCOPED(rtnl_rule) rule = new_rule(uplink, table);
    if (!from || !to || !route || !rule || rtnl_rule_set_src(rule, from) < 0 ||
        rtnl_rule_set_dst(rule, to) < 0)
        return -NLE_NOMEM;
    rtnl_rule_set_prio(rule, ipv6 ? RETURN_ROUTE_PRIORITY : NEIGHBOUR_PRIORITY);
    if (!ipv6)
        return add_pair(netlink, route, rule);
    rtnl_rule_set_ipproto(rule, is_for_tcp(table) ? IPPROTO_TCP : IPPROTO_UDP);
    return netlink_ensured(rtnl_rule_add(netlink, rule, NLM_F_EXCL));
}

static bool set_route(const struct uplink *uplink, uint32_t table, struct error *error)
{
    if (uplink->rootless)
        return true;
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    int result = admit_answers(netlink, uplink, table);
    if (result >= 0)
        result = admit_neighbour(netlink, uplink, table);
    if (result < 0)
        return fail(error,
                    "cannot add a route and a rule for the socket on %s: %s; with strict rp_filter "
                    "or policy routing, that link may work only while it is the default one",
                    uplink->name, nl_geterror(result));
    return true;
}

static void empty_table(struct nl_sock *netlink, int family, uint32_t table)
{
    SCOPED(nl_cache) routes = NULL;
    if (netlink_our_routes(netlink, 0, table, &routes) < 0)
        return;
    for (struct rtnl_route *route = netlink_first(routes); route; route = netlink_next(route))
        if (rtnl_route_get_family(route) == family)
            rtnl_route_delete(netlink, route, 0);
}

static void remove_route(const struct uplink *uplink, uint32_t table)
{
    if (uplink->rootless)
        return;
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    SCOPED(rtnl_rule) any_rule = new_rule(uplink, table);
    if (!netlink || !any_rule)
        return;
    while (rtnl_rule_delete(netlink, any_rule, 0) >= 0)
        continue;
    empty_table(netlink, ip_family(&uplink->remote.ip), table);
}

bool return_route_set(const struct uplink *uplink, uint16_t port, struct error *error)
{
    return set_route(uplink, (uint32_t)TABLE_BASE_UDP + port, error);
}

void return_route_remove(const struct uplink *uplink, uint16_t port)
{
    remove_route(uplink, (uint32_t)TABLE_BASE_UDP + port);
}

bool return_route_set_tcp(const struct uplink *uplink, uint16_t port, struct error *error)
{
    return set_route(uplink, (uint32_t)TABLE_BASE_TCP + port, error);
}

void return_route_remove_tcp(const struct uplink *uplink, uint16_t port)
{
    remove_route(uplink, (uint32_t)TABLE_BASE_TCP + port);
}

/* Binds the port that a table stands for, so that no daemon takes it while the table is removed.
 * Returns -1 if the table is not one of these, or its port is in use. */
static int claim_port(int family, uint32_t table)
{
    if (port_of(table) == 0 || port_of(table) > UINT16_MAX)
        return -1;
    struct endpoint any = {.ip.version = family == AF_INET6 ? 6 : 4,
                           .port = (uint16_t)port_of(table)};
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&any, &address);
    int fd = socket(family, (is_for_tcp(table) ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0);
    if (fd >= 0 && is_for_tcp(table)) /* see tcp_reserve_port() */
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (fd >= 0 && family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, size) < 0) {
        close(fd);
        return -1;
    }
    return fd;
}

static void sweep_rules(struct nl_sock *netlink)
{
    SCOPED(nl_cache) rules = NULL;
    if (rtnl_rule_alloc_cache(netlink, AF_UNSPEC, &rules) < 0)
        return;
    for (struct rtnl_rule *rule = netlink_first(rules); rule; rule = netlink_next(rule)) {
        if (!netlink_is_our_rule(rule))
            continue;
        int claim = claim_port(rtnl_rule_get_family(rule), rtnl_rule_get_table(rule));
        if (claim >= 0) {
            rtnl_rule_delete(netlink, rule, 0);
            close(claim);
        }
    }
}

static void sweep_routes(struct nl_sock *netlink)
{
    SCOPED(nl_cache) routes = NULL;
    if (netlink_our_routes(netlink, 0, 0, &routes) < 0)
        return;
    for (struct rtnl_route *route = netlink_first(routes); route; route = netlink_next(route)) {
        int claim = claim_port(rtnl_route_get_family(route), rtnl_route_get_table(route));
        if (claim >= 0) {
            rtnl_route_delete(netlink, route, 0);
            close(claim);
        }
    }
}

void return_route_sweep(void)
{
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    if (!netlink)
        return;
    sweep_rules(netlink);
    sweep_routes(netlink);
}
