/* The equivalent of `ip route get`, with and without `fibmatch`. */
#include "route_lookup.h"

#include <linux/nexthop.h>

static int keep_message(struct nl_msg *message, void *kept)
{
    nlmsg_get(message);
    *(struct nl_msg **)kept = message;
    return NL_OK;
}

/* Returns the kernel's one answer, or NULL. */
static struct nl_msg *exchange(struct nl_sock *netlink, struct nl_msg *request)
{
    if (nl_send_auto(netlink, request) < 0)
        return NULL;
    /* An error is its own acknowledgement; an answer is followed by one. */
    struct nl_msg *answer = NULL;
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_CUSTOM, keep_message, &answer);
    if (nl_recvmsgs_default(netlink) >= 0)
        nl_wait_for_ack(netlink);
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_DEFAULT, NULL, NULL);
    return answer;
}

/* Next-hop objects, which libnl does not know */

static struct nl_msg *get_nexthop(struct nl_sock *netlink, uint32_t id)
{
    struct nhmsg header = {.nh_family = AF_UNSPEC};
    SCOPED(nl_msg) request = nlmsg_alloc_simple(RTM_GETNEXTHOP, 0);
    if (!request || nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO) < 0 ||
        nla_put_u32(request, NHA_ID, id) < 0)
        return NULL;
    return exchange(netlink, request);
}

static struct nlattr *nexthop_attribute(struct nl_msg *nexthop, int type)
{
    return nexthop ? nlmsg_find_attr(nlmsg_hdr(nexthop), sizeof(struct nhmsg), type) : NULL;
}

static bool leads_through(struct nl_msg *nexthop, unsigned interface_index,
                          struct ip_address *gateway)
{
    struct nlattr *link = nexthop_attribute(nexthop, NHA_OIF);
    if (!link || nla_get_u32(link) != interface_index)
        return false;
    struct nlattr *via = nexthop_attribute(nexthop, NHA_GATEWAY);
    *gateway = (struct ip_address){0};
    if (via) {
        gateway->version = nla_len(via) == sizeof(struct in_addr) ? 4 : 6;
        nla_memcpy(gateway->bytes, via, sizeof gateway->bytes);
    }
    return true;
}

/* The object is a single next hop, or a group of them. */
static bool find_hop_in_object(struct nl_sock *netlink, uint32_t id, unsigned interface_index,
                               struct ip_address *gateway)
{
    SCOPED(nl_msg) object = get_nexthop(netlink, id);
    struct nlattr *group = nexthop_attribute(object, NHA_GROUP);
    if (!group)
        return leads_through(object, interface_index, gateway);
    const struct nexthop_grp *members = nla_data(group);
    for (size_t i = 0; i < (size_t)nla_len(group) / sizeof *members; i++) {
        SCOPED(nl_msg) member = get_nexthop(netlink, members[i].id);
        if (leads_through(member, interface_index, gateway))
            return true;
    }
    return false;
}

/* Routes */

static bool put_address(struct nl_msg *request, int type, const struct ip_address *ip)
{
    return ip->version == 0 || nla_put(request, type, (int)ip_size(ip), ip->bytes) >= 0;
}

/* Returns NULL if there is no route. `nexthop_id` may be NULL, and gets 0 for no object. */
static struct rtnl_route *ask(struct nl_sock *netlink, const struct route_query *query,
                              unsigned flags, uint32_t *nexthop_id)
{
    uint8_t length = (uint8_t)prefix_of_host(&query->destination).length;
    struct rtmsg header = {
        .rtm_family = (uint8_t)ip_family(&query->destination),
        .rtm_dst_len = length,
        .rtm_src_len = query->source.version != 0 ? length : 0,
        /* IPv4 calls every table `main` unless it is asked. */
        .rtm_flags = flags | (query->destination.version == 4 ? RTM_F_LOOKUP_TABLE : 0),
    };
    SCOPED(nl_msg) request = nlmsg_alloc_simple(RTM_GETROUTE, 0);
    if (!request || nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO) < 0 ||
        !put_address(request, RTA_DST, &query->destination) ||
        !put_address(request, RTA_SRC, &query->source) ||
        (query->interface_index != 0 &&
         nla_put_u32(request, RTA_OIF, query->interface_index) < 0) ||
        (query->mark != 0 && nla_put_u32(request, RTA_MARK, query->mark) < 0))
        return NULL;

    SCOPED(nl_msg) answer = exchange(netlink, request);
    struct rtnl_route *route;
    if (!answer || rtnl_route_parse(nlmsg_hdr(answer), &route) < 0)
        return NULL;
    struct nlattr *id = nlmsg_find_attr(nlmsg_hdr(answer), sizeof header, RTA_NH_ID);
    if (nexthop_id)
        *nexthop_id = id ? nla_get_u32(id) : 0;
    return route;
}

static struct ip_address gateway_of(struct rtnl_nexthop *hop)
{
    return netlink_to_prefix(rtnl_route_nh_get_via(hop) ?: rtnl_route_nh_get_gateway(hop)).ip;
}

static bool find_hop(struct rtnl_route *entry, unsigned interface_index, struct ip_address *gateway)
{
    for (int i = 0; i < rtnl_route_get_nnexthops(entry); i++) {
        struct rtnl_nexthop *hop = rtnl_route_nexthop_n(entry, i);
        if (rtnl_route_nh_get_ifindex(hop) == (int)interface_index &&
            !(rtnl_route_nh_get_flags(hop) & RTNH_F_DEAD)) {
            *gateway = gateway_of(hop);
            return true;
        }
    }
    return false;
}

bool route_lookup(struct nl_sock *netlink, const struct route_query *query,
                  struct route_answer *answer)
{
    /* The table's entry comes first. Without one, IPv4 would take the destination to be on the
     * link that was named. */
    uint32_t nexthop_id;
    SCOPED(rtnl_route) entry = ask(netlink, query, RTM_F_FIB_MATCH, &nexthop_id);
    if (!entry)
        return false;
    bool local = rtnl_route_get_type(entry) == RTN_LOCAL;
    if (!local && rtnl_route_get_type(entry) != RTN_UNICAST)
        return false;

    /* Among several next hops, IPv6 may pick by a hash, whichever link was named. */
    unsigned wanted = query->interface_index;
    struct ip_address gateway = {0};
    if (wanted != 0 && !(nexthop_id != 0 ? find_hop_in_object(netlink, nexthop_id, wanted, &gateway)
                                         : find_hop(entry, wanted, &gateway)))
        return false;

    SCOPED(rtnl_route) resolved = ask(netlink, query, 0, NULL);
    struct rtnl_nexthop *hop = resolved ? rtnl_route_nexthop_n(local ? entry : resolved, 0) : NULL;
    if (!hop)
        return false;
    unsigned index = (unsigned)rtnl_route_nh_get_ifindex(hop);
    if (wanted == 0 || (index == wanted && nexthop_id == 0))
        gateway = gateway_of(hop); /* which follows a redirect */
    *answer = (struct route_answer){
        .interface_index = wanted ?: index,
        .source = query->source.version != 0
                      ? query->source
                      : netlink_to_prefix(rtnl_route_get_pref_src(resolved)).ip,
        .gateway = gateway,
        .names_source = query->source.version == 0 && rtnl_route_get_pref_src(entry) != NULL,
        .needs_source = query->source.version != 0,
        .source_specific = netlink_to_prefix(rtnl_route_get_src(entry)).length > 0,
        .local = local,
        .ours = rtnl_route_get_protocol(entry) == NETLINK_OUR_PROTOCOL,
        .nexthop_object = nexthop_id != 0,
        .table = rtnl_route_get_table(entry),
        .metric = rtnl_route_get_priority(entry),
        .prefix_length = netlink_to_prefix(rtnl_route_get_dst(entry)).length,
    };
    rtnl_route_get_metric(entry, RTAX_MTU, &answer->mtu);
    return true;
}
