/* Opens routing sockets, and converts between libnl's types and ours. */
#include "netlink.h"

struct nl_sock *netlink_open(struct error *error)
{
    struct nl_sock *netlink = nl_socket_alloc();
    int result = netlink ? nl_connect(netlink, NETLINK_ROUTE) : -NLE_NOMEM;
    if (result == 0)
        return netlink;
    nl_socket_free(netlink);
    error_set(error, EXIT_FAILURE, "cannot open a netlink socket: %s", nl_geterror(result));
    return NULL;
}

int netlink_dump(struct nl_sock *netlink, int type, struct bytes header, nl_recvmsg_msg_cb_t take,
                 void *context)
{
    int result = nl_send_simple(netlink, type, NLM_F_DUMP, (void *)header.data, header.size);
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_CUSTOM, take, context);
    if (result >= 0)
        result = nl_recvmsgs_default(netlink);
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_DEFAULT, NULL, NULL);
    return result;
}

struct nl_addr *netlink_from_prefix(const struct prefix *prefix)
{
    const struct ip_address *ip = &prefix->ip;
    struct nl_addr *address = nl_addr_build(ip_family(ip), ip->bytes, ip_size(ip));
    if (address)
        nl_addr_set_prefixlen(address, prefix->length);
    return address;
}

struct prefix netlink_to_prefix(const struct nl_addr *address)
{
    int family = address ? nl_addr_get_family(address) : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6)
        return (struct prefix){0};
    struct prefix prefix = {
        .ip.version = family == AF_INET6 ? 6 : 4,
        .length = (uint16_t)nl_addr_get_prefixlen(address),
    };
    /* A default route's destination has no bytes. */
    memcpy(prefix.ip.bytes, nl_addr_get_binary_addr(address),
           MIN(nl_addr_get_len(address), ip_size(&prefix.ip)));
    return prefix;
}

static bool set_gateway(struct rtnl_nexthop *hop, const struct ip_address *gateway,
                        uint16_t route_version)
{
    struct prefix host = prefix_of_host(gateway);
    SCOPED(nl_addr) address = netlink_from_prefix(&host);
    if (!address)
        return false;
    /* The gateway need not lie in a network of the interface, as at many hosting firms. */
    rtnl_route_nh_set_flags(hop, RTNH_F_ONLINK);
    if (gateway->version != route_version)
        return rtnl_route_nh_set_via(hop, address) == 0;
    rtnl_route_nh_set_gateway(hop, address);
    return true;
}

struct rtnl_route *netlink_new_route(const struct prefix *destination, unsigned interface_index,
                                     const struct ip_address *gateway)
{
    SCOPED(nl_addr) address = netlink_from_prefix(destination);
    SCOPED(rtnl_route) route = rtnl_route_alloc();
    struct rtnl_nexthop *hop = address && route ? rtnl_route_nh_alloc() : NULL;
    if (!hop)
        return NULL;
    rtnl_route_add_nexthop(route, hop);
    rtnl_route_nh_set_ifindex(hop, (int)interface_index);
    rtnl_route_set_protocol(route, NETLINK_OUR_PROTOCOL);
    rtnl_route_set_scope(route, gateway->version == 0 ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE);
    if (rtnl_route_set_dst(route, address) < 0 ||
        (gateway->version != 0 && !set_gateway(hop, gateway, destination->ip.version)))
        return NULL;
    rtnl_route_get(route); /* the caller's reference */
    return route;
}

/* Only a strict socket has its dumps filtered, but libnl's own requests are too lax for one. */
static bool set_strict(struct nl_sock *netlink, int strict)
{
    return setsockopt(nl_socket_get_fd(netlink), SOL_NETLINK, NETLINK_GET_STRICT_CHK, &strict,
                      sizeof strict) == 0;
}

static int dump_our_routes(struct nl_sock *netlink, unsigned interface_index, uint32_t table,
                           struct nl_cache *routes)
{
    struct rtmsg filter = {.rtm_family = AF_UNSPEC, .rtm_protocol = NETLINK_OUR_PROTOCOL};
    SCOPED(nl_msg) request = nlmsg_alloc_simple(RTM_GETROUTE, NLM_F_DUMP);
    if (!request || nlmsg_append(request, &filter, sizeof filter, NLMSG_ALIGNTO) < 0 ||
        (interface_index != 0 && nla_put_u32(request, RTA_OIF, interface_index) < 0) ||
        (table != 0 && nla_put_u32(request, RTA_TABLE, table) < 0))
        return -NLE_NOMEM;
    int result = nl_send_auto(netlink, request);
    return result < 0 ? result : nl_cache_pickup_checkdup(netlink, routes);
}

int netlink_our_routes(struct nl_sock *netlink, unsigned interface_index, uint32_t table,
                       struct nl_cache **routes)
{
    int result = nl_cache_alloc_name("route/route", routes);
    if (result < 0)
        return result;
    if (!set_strict(netlink, true))
        return -NLE_OPNOTSUPP;
    result = dump_our_routes(netlink, interface_index, table, *routes);
    set_strict(netlink, false);
    return result;
}
