/* The link is one end of a veth pair that carries nothing. The route that counts is
 *
 *     local default dev lo src LOCAL table local */
#include "dtlsvpn/host/netlink/closed_network.h"

#include "dtlsvpn/host/netlink/interface.h"
#include "netlink.h"

#include <net/ethernet.h>
#include <net/if.h>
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

bool closed_network_set_up(const char *link, const struct ip_address *local, struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    struct prefix address = prefix_of_host(local), any = {.ip.version = local->version};
    int result = rtnl_link_veth_add(netlink, link, PEER_NAME, getpid());
    if (result >= 0)
        result = bring_up(netlink, "lo");
    if (result >= 0)
        result = bring_up(netlink, PEER_NAME);
    struct interface_plan plan = {ETHERMTU, &address, 1, &any, 1};
    if (result >= 0 && !interface_configure(if_nametoindex(link), &plan, error))
        return false;
    if (result >= 0)
        result = deliver_all(netlink, &any, &address);
    return result >= 0 || fail(error, "cannot set up a network namespace with a veth link: %s",
                               nl_geterror(result));
}
