/* Reads the main routing table and the host's addresses. */
#include "dtlsvpn/host/nearby.h"

#include "dtlsvpn/base/scope.h"
#include "netlink.h"

static void add_network(struct nearby *nearby, const struct prefix *network, unsigned index)
{
    for (size_t i = 0; i < nearby->network_count; i++)
        if (nearby->networks[i].index == index &&
            prefix_equal(&nearby->networks[i].network, network))
            return;
    if (nearby->network_count == NEARBY_MAX)
        return;
    nearby->networks[nearby->network_count].network = *network;
    nearby->networks[nearby->network_count++].index = index;
}

static bool has_default_route(struct nl_cache *routes, int index)
{
    for (struct rtnl_route *route = netlink_first(routes); route; route = netlink_next(route)) {
        if (netlink_to_prefix(rtnl_route_get_dst(route)).length != 0)
            continue;
        for (int i = 0; i < rtnl_route_get_nnexthops(route); i++)
            if (rtnl_route_nh_get_ifindex(rtnl_route_nexthop_n(route, i)) == index)
                return true;
    }
    return false;
}

static void consider_route(const struct nearby_wishes *wishes, struct nl_cache *routes,
                           struct rtnl_route *route, struct nearby *nearby)
{
    struct prefix network = netlink_to_prefix(rtnl_route_get_dst(route));
    struct rtnl_nexthop *hop = rtnl_route_nexthop_n(route, 0);
    if (rtnl_route_get_table(route) != RT_TABLE_MAIN || rtnl_route_get_type(route) != RTN_UNICAST ||
        network.length == 0 || !hop)
        return;
    unsigned index = (unsigned)rtnl_route_nh_get_ifindex(hop);
    bool on_link = !rtnl_route_nh_get_gateway(hop) && !rtnl_route_nh_get_via(hop);
    if (index == wishes->tunnel_index ||
        prefixes_cover(wishes->tunnel_networks, wishes->tunnel_network_count, &network))
        return;

    bool private = on_link && prefix_scope(&network) == SCOPE_PRIVATE;
    if (wishes->local_lan && private)
        add_network(nearby, &network, index);
    for (size_t i = 0; i < wishes->subnet_count; i++) {
        struct prefix subnet = prefix_network(&wishes->subnets[i]);
        if (prefix_overlaps(&subnet, &network) &&
            ((on_link && (private || prefix_equal(&subnet, &network))) ||
             !has_default_route(routes, (int)index)))
            add_network(nearby, subnet.length > network.length ? &subnet : &network, index);
    }
}

static int find_networks(struct nl_sock *netlink, const struct nearby_wishes *wishes,
                         struct nearby *nearby)
{
    if (!wishes->local_lan && wishes->subnet_count == 0)
        return 0;
    SCOPED(nl_cache) routes = NULL;
    int result = rtnl_route_alloc_cache(netlink, AF_UNSPEC, 0, &routes);
    if (result < 0)
        return result;
    for (struct rtnl_route *route = netlink_first(routes); route; route = netlink_next(route))
        consider_route(wishes, routes, route, nearby);
    return 0;
}

static bool is_in_subnet(const struct nearby_wishes *wishes, const struct ip_address *ip)
{
    return prefixes_contain(wishes->subnets, wishes->subnet_count, ip);
}

static int find_sources(struct nl_sock *netlink, const struct nearby_wishes *wishes,
                        struct nearby *nearby)
{
    SCOPED(nl_cache) addresses = NULL;
    int result = rtnl_addr_alloc_cache(netlink, &addresses);
    if (result < 0)
        return result;
    for (struct rtnl_addr *address = netlink_first(addresses); address;
         address = netlink_next(address)) {
        struct ip_address ip = netlink_to_prefix(rtnl_addr_get_local(address)).ip;
        if (ip.version != 0 && ip_scope(&ip) != SCOPE_HOST &&
            (ip.version == 4 || ip_scope(&ip) != SCOPE_LINK) && !is_in_subnet(wishes, &ip) &&
            rtnl_addr_get_ifindex(address) != (int)wishes->tunnel_index)
            ip_list_add(nearby->sources, &nearby->source_count, NEARBY_MAX, &ip);
    }
    return 0;
}

bool nearby_find(const struct nearby_wishes *wishes, struct nearby *nearby, struct error *error)
{
    memset(nearby, 0, sizeof *nearby);
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    int result = find_networks(netlink, wishes, nearby);
    if (result >= 0)
        result = find_sources(netlink, wishes, nearby);
    return result >= 0 ||
           fail(error, "cannot list the host's routes and addresses: %s", nl_geterror(result));
}

const struct prefix *nearby_find_clash(unsigned tunnel_index, const struct prefix *routes,
                                       size_t count)
{
    struct nearby_wishes wishes = {.tunnel_index = tunnel_index, .local_lan = true};
    struct nearby lan;
    struct error ignored;
    if (count == 0 || !nearby_find(&wishes, &lan, &ignored))
        return NULL;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < lan.network_count; j++)
            if (prefix_equal(&routes[i], &lan.networks[j].network))
                return &routes[i];
    return NULL;
}
