/* The link is one end of a veth pair that carries nothing. The route that counts is
 *
 *     local default dev lo src LOCAL table local */
#include "dtlsvpn/host/netlink/closed_network.h"

#include "dtlsvpn/host/io/sysctl.h"
#include "dtlsvpn/host/netlink/interface.h"
#include "netlink.h"

#include <net/ethernet.h>
#include <netlink/route/link/veth.h>
#include <unistd.h>

#define PEER_NAME "dtlsvpn-end"

static int deliver_all(struct nl_sock *netlink, const struct prefix *any,
                       const struct prefix *local)
{
    SCOPED(nl_addr) source = netlink_from_prefix(local);
    SCOPED(rtnl_route)
    route = netlink_new_route(any, if_nametoindex("lo"), &(struct ip_address){0});
    if (!source || !route || (local->ip.version == 4 && rtnl_route_set_pref_src(route, source) < 0))
        return -NLE_NOMEM;
    rtnl_route_set_table(route, RT_TABLE_LOCAL);
    rtnl_route_set_type(route, RTN_LOCAL);
    rtnl_route_set_scope(route, RT_SCOPE_HOST);
    return rtnl_route_add(netlink, route, NLM_F_EXCL);
}

static int bring_up(struct nl_sock *netlink, const char *name)
{
    SCOPED(rtnl_link) link = NULL;
    SCOPED(rtnl_link) change = rtnl_link_alloc();
    int result = change ? rtnl_link_get_kernel(netlink, 0, name, &link) : -NLE_NOMEM;
    if (result < 0)
        return result;
    rtnl_link_set_flags(change, IFF_UP);
    return rtnl_link_change(netlink, link, change, 0);
}

bool closed_network_bring_up_loopback(struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    int result = bring_up(netlink, "lo");
    return result >= 0 || fail(error, "cannot bring up the loopback link: %s", nl_geterror(result));
}

static bool has_ipv6(void)
{
    return sysctl_is("/proc/sys/net/ipv6/conf/default/disable_ipv6", "0");
}

bool closed_network_set_up(const struct closed_network *network, struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    struct prefix addresses[COUNT_OF(network->addresses)], any[COUNT_OF(addresses)];
    size_t count = 0;
    for (size_t i = 0; i < network->address_count; i++) {
        const struct ip_address *ip = &network->addresses[i];
        addresses[count] = prefix_of_host(ip);
        any[count] = (struct prefix){.ip.version = ip->version};
        count += ip->version == 4 || has_ipv6();
    }
    int result = rtnl_link_veth_add(netlink, network->link, PEER_NAME, getpid());
    if (result >= 0)
        result = bring_up(netlink, PEER_NAME);
    struct interface_plan plan = {ETHERMTU, addresses, count, any, .route_count = count};
    if (result >= 0 && !interface_configure(if_nametoindex(network->link), &plan, error))
        return false;
    for (size_t i = 0; result >= 0 && i < count; i++)
        result = deliver_all(netlink, &any[i], &addresses[i]);
    return result >= 0 || fail(error, "cannot set up a network namespace with a veth link: %s",
                               nl_geterror(result));
}
