/* The equivalent of `ip route get`, with and without `fibmatch`. */
#include "route_lookup.h"

static int keep_route(struct nl_msg *message, void *route)
{
    /* A failure leaves no route, and must not leave the acknowledgement unread. */
    rtnl_route_parse(nlmsg_hdr(message), route);
    return NL_OK;
}

/* Returns NULL if there is no route. */
static struct rtnl_route *ask(struct nl_sock *netlink, const struct ip_address *destination,
                              unsigned interface_index, uint32_t mark, unsigned flags)
{
    struct rtmsg header = {
        .rtm_family = (uint8_t)ip_family(destination),
        .rtm_dst_len = (uint8_t)prefix_of_host(destination).length,
        /* IPv4 calls every table `main` unless it is asked. */
        .rtm_flags = flags | (destination->version == 4 ? RTM_F_LOOKUP_TABLE : 0),
    };
    SCOPED(nl_msg) request = nlmsg_alloc_simple(RTM_GETROUTE, 0);
    if (!request || nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO) < 0 ||
        nla_put(request, RTA_DST, (int)ip_size(destination), destination->bytes) < 0 ||
        (interface_index != 0 && nla_put_u32(request, RTA_OIF, interface_index) < 0) ||
        (mark != 0 && nla_put_u32(request, RTA_MARK, mark) < 0) ||
        nl_send_auto(netlink, request) < 0)
        return NULL;

    /* An error is its own acknowledgement; an answer is followed by one. */
    struct rtnl_route *route = NULL;
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_CUSTOM, keep_route, &route);
    if (nl_recvmsgs_default(netlink) >= 0)
        nl_wait_for_ack(netlink);
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_DEFAULT, NULL, NULL);
    return route;
}

bool route_lookup(struct nl_sock *netlink, const struct ip_address *destination,
                  unsigned interface_index, uint32_t mark, struct route_answer *answer)
{
    /* The table's entry comes first. Without one, IPv4 would take the destination to be on the
     * link that was named. */
    SCOPED(rtnl_route) entry = ask(netlink, destination, interface_index, mark, RTM_F_FIB_MATCH);
    if (!entry)
        return false;
    bool local = rtnl_route_get_type(entry) == RTN_LOCAL;
    if (!local && rtnl_route_get_type(entry) != RTN_UNICAST)
        return false;

    SCOPED(rtnl_route) resolved = ask(netlink, destination, interface_index, mark, 0);
    struct rtnl_nexthop *hop = resolved ? rtnl_route_nexthop_n(local ? entry : resolved, 0) : NULL;
    if (!hop)
        return false;
    struct nl_addr *via = rtnl_route_nh_get_via(hop);
    *answer = (struct route_answer){
        .interface_index = (unsigned)rtnl_route_nh_get_ifindex(hop),
        .source = netlink_to_prefix(rtnl_route_get_pref_src(resolved)).ip,
        .gateway = netlink_to_prefix(via ? via : rtnl_route_nh_get_gateway(hop)).ip,
        .names_source = rtnl_route_get_pref_src(entry) != NULL,
        .local = local,
        .table = rtnl_route_get_table(entry),
        .metric = rtnl_route_get_priority(entry),
        .prefix_length = netlink_to_prefix(rtnl_route_get_dst(entry)).length,
    };
    rtnl_route_get_metric(entry, RTAX_MTU, &answer->mtu);
    return interface_index == 0 || answer->interface_index == interface_index;
}
