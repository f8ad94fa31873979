/* One row for each kind that libnl can tell us about. */
#include "link_kind.h"

#include "dtlsvpn/base/address_scope.h"

#include <netinet/in.h>
#include <netlink/route/link/geneve.h>
#include <netlink/route/link/ip6gre.h>
#include <netlink/route/link/ip6tnl.h>
#include <netlink/route/link/ipgre.h>
#include <netlink/route/link/ipip.h>
#include <netlink/route/link/sit.h>
#include <netlink/route/link/vxlan.h>
#include <stdio.h>

/* A tunnel has one of the three ways to get its remote address. */
struct kind {
    const char *name;
    enum link_kind kind;
    uint16_t protocols[2];
    uint32_t (*get_ipv4)(struct rtnl_link *link);
    int (*get_ipv6)(struct rtnl_link *link, struct in6_addr *remote);
    int (*get_either)(struct rtnl_link *link, struct nl_addr **remote);
    int (*get_port)(struct rtnl_link *link, uint32_t *port);
};

static const struct kind kinds[] = {
    {"bridge", .kind = LINK_BRIDGE},
    {"veth", .kind = LINK_VETH},
    {"tun", .kind = LINK_TUN},
    {"nat46", .kind = LINK_TUN},
    {"wireguard", .kind = LINK_WIREGUARD},
    {"ipip", LINK_IP_TUNNEL, {IPPROTO_IPIP}, .get_ipv4 = rtnl_link_ipip_get_remote},
    {"sit", LINK_IP_TUNNEL, {IPPROTO_IPV6, IPPROTO_IPIP}, .get_ipv4 = rtnl_link_sit_get_remote},
    {"gre", LINK_IP_TUNNEL, {IPPROTO_GRE}, .get_ipv4 = rtnl_link_ipgre_get_remote},
    {"gretap", LINK_IP_TUNNEL, {IPPROTO_GRE}, .get_ipv4 = rtnl_link_ipgre_get_remote},
    {"ip6gre", LINK_IP_TUNNEL, {IPPROTO_GRE}, .get_ipv6 = rtnl_link_ip6gre_get_remote},
    {"ip6tnl",
     LINK_IP_TUNNEL,
     {IPPROTO_IPIP, IPPROTO_IPV6},
     .get_ipv6 = rtnl_link_ip6_tnl_get_remote},
    {"vxlan",
     LINK_IP_TUNNEL,
     {IPPROTO_UDP},
     .get_either = rtnl_link_vxlan_get_group,
     .get_port = rtnl_link_vxlan_get_port},
    {"geneve",
     LINK_IP_TUNNEL,
     {IPPROTO_UDP},
     .get_either = rtnl_link_geneve_get_remote,
     .get_port = rtnl_link_geneve_get_port},
};

static struct ip_address find_remote(const struct kind *kind, struct rtnl_link *link)
{
    struct ip_address remote = {0};
    SCOPED(nl_addr) either = NULL;
    struct in6_addr ipv6;
    if (kind->get_ipv4) {
        remote.version = 4;
        memcpy(remote.bytes, &(uint32_t){kind->get_ipv4(link)}, sizeof(uint32_t));
    } else if (kind->get_ipv6 && kind->get_ipv6(link, &ipv6) == 0) {
        remote.version = 6;
        memcpy(remote.bytes, &ipv6, sizeof ipv6);
    } else if (kind->get_either && kind->get_either(link, &either) == 0) {
        remote = netlink_to_prefix(either).ip;
    }
    return remote;
}

/* A tunnel without one remote address counts as any other link. */
static void describe_kind(const struct kind *kind, struct rtnl_link *link, struct local_link *out)
{
    struct ip_address remote = find_remote(kind, link);
    if (kind->kind == LINK_IP_TUNNEL && (remote.version == 0 || ip_scope(&remote) == SCOPE_HOST))
        return;
    uint32_t port = 0;
    if (kind->get_port)
        kind->get_port(link, &port);
    out->kind = kind->kind;
    out->underlay =
        (struct underlay){remote, {kind->protocols[0], kind->protocols[1]}, (uint16_t)port};
}

struct local_link link_describe(struct rtnl_link *link)
{
    struct local_link out = {.index = (unsigned)rtnl_link_get_ifindex(link),
                             .master = (unsigned)rtnl_link_get_master(link)};
    snprintf(out.name, sizeof out.name, "%s", rtnl_link_get_name(link));
    const char *name = rtnl_link_get_type(link) ?: "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].name, name) == 0)
            describe_kind(&kinds[i], link, &out);
    return out;
}
