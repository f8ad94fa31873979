/* Makes the tunnel's interface match a plan. Whatever is not in the plan is removed, and all that
 * is in it is added: the kernel refuses, and announces nothing of, what is there already. */
#include "dtlsvpn/host/netlink/interface.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/sysctl.h"
#include "netlink.h"

#include <limits.h>
#include <net/if.h>
#include <netlink/route/link/inet6.h>
#include <stdio.h>

struct interface {
    struct nl_sock *netlink;
    struct rtnl_link *link;
    unsigned index;
    const char *name;
};

/* Must precede bringing the link up. On a host without IPv6 it fails, and is not needed. */
static void forgo_link_local_address(const struct interface *interface)
{
    SCOPED(rtnl_link) change = rtnl_link_alloc();
    if (change && rtnl_link_inet6_set_addr_gen_mode(change, IN6_ADDR_GEN_MODE_NONE) == 0)
        rtnl_link_change(interface->netlink, interface->link, change, 0);
}

/* These go with the device. */
static void turn_on_for_ipv6(const struct interface *interface, const char *setting)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/sys/net/ipv6/conf/%s/%s", interface->name, setting);
    sysctl_set(path, "1");
}

static int set_mtu(const struct interface *interface, uint16_t mtu)
{
    if (rtnl_link_get_mtu(interface->link) == mtu)
        return 0;
    SCOPED(rtnl_link) change = rtnl_link_alloc();
    if (!change)
        return -NLE_NOMEM;
    rtnl_link_set_mtu(change, mtu);
    return rtnl_link_change(interface->netlink, interface->link, change, 0);
}

/* A longer one is the administrator's. */
static int lengthen_queue(const struct interface *interface, uint32_t length)
{
    if (rtnl_link_get_txqlen(interface->link) >= length)
        return 0;
    SCOPED(rtnl_link) change = rtnl_link_alloc();
    if (!change)
        return -NLE_NOMEM;
    rtnl_link_set_txqlen(change, length);
    return rtnl_link_change(interface->netlink, interface->link, change, 0);
}

static int bring_up(const struct interface *interface)
{
    if (rtnl_link_get_flags(interface->link) & IFF_UP)
        return 0;
    forgo_link_local_address(interface);
    /* In a tunnel without IPv6, programs then fail at once and choose IPv4. An `unreachable` route
     * would do that too, but outlast a crash. */
    turn_on_for_ipv6(interface, "use_oif_addrs_only");
    turn_on_for_ipv6(interface, "keep_addr_on_down");
    SCOPED(rtnl_link) change = rtnl_link_alloc();
    if (!change)
        return -NLE_NOMEM;
    rtnl_link_set_flags(change, IFF_UP);
    return rtnl_link_change(interface->netlink, interface->link, change, 0);
}

static bool plans_address(const struct interface_plan *plan, const struct prefix *address)
{
    for (size_t i = 0; i < plan->address_count; i++) {
        if (prefix_equal(&plan->addresses[i], address))
            return true;
    }
    return false;
}

static bool plans_route(const struct interface_plan *plan, const struct prefix *destination)
{
    for (size_t i = 0; i < plan->route_count; i++) {
        struct prefix network = prefix_network(&plan->routes[i]);
        if (prefix_equal(&network, destination))
            return true;
    }
    return false;
}

/* One that cannot be deleted has gone already: IPv4 takes a network's other addresses with its
 * first. */
static int remove_old_addresses(const struct interface *interface,
                                const struct interface_plan *plan)
{
    SCOPED(nl_cache) addresses = NULL;
    int result = rtnl_addr_alloc_cache(interface->netlink, &addresses);
    if (result < 0)
        return result;
    for (struct rtnl_addr *address = netlink_first(addresses); address;
         address = netlink_next(address)) {
        struct prefix prefix = netlink_to_prefix(rtnl_addr_get_local(address));
        if (rtnl_addr_get_ifindex(address) == (int)interface->index &&
            !plans_address(plan, &prefix))
            rtnl_addr_delete(interface->netlink, address, 0);
    }
    return 0;
}

static int remove_old_routes(const struct interface *interface, const struct interface_plan *plan)
{
    SCOPED(nl_cache) routes = NULL;
    int result = netlink_our_routes(interface->netlink, interface->index, RT_TABLE_MAIN, &routes);
    if (result < 0)
        return result;
    for (struct rtnl_route *route = netlink_first(routes); route; route = netlink_next(route)) {
        struct prefix destination = netlink_to_prefix(rtnl_route_get_dst(route));
        if (!plans_route(plan, &destination))
            rtnl_route_delete(interface->netlink, route, 0);
    }
    return 0;
}

static int add_address(const struct interface *interface, const struct prefix *prefix)
{
    SCOPED(nl_addr) local = netlink_from_prefix(prefix);
    SCOPED(rtnl_addr) address = rtnl_addr_alloc();
    if (!local || !address || rtnl_addr_set_local(address, local) < 0)
        return -NLE_NOMEM;
    rtnl_addr_set_ifindex(address, (int)interface->index);
    if (prefix->ip.version == 6)
        rtnl_addr_set_flags(address, IFA_F_NODAD);

    /* libnl has no setter for the metric of the route to the address's network. */
    SCOPED(nl_msg) request = NULL;
    int result = rtnl_addr_build_add_request(address, NLM_F_EXCL, &request);
    if (result >= 0)
        result = nla_put_u32(request, IFA_RT_PRIORITY, NETLINK_NETWORK_METRIC);
    if (result >= 0)
        result = nl_send_auto(interface->netlink, request);
    return result < 0 ? result : netlink_ensured(nl_wait_for_ack(interface->netlink));
}

static int add_route(const struct interface *interface, const struct prefix *destination)
{
    struct prefix network = prefix_network(destination);
    SCOPED(rtnl_route)
    route = netlink_new_route(&network, interface->index, &(struct ip_address){0});
    if (!route)
        return -NLE_NOMEM;
    rtnl_route_set_priority(route, NETLINK_ROUTE_METRIC);
    /* Appended, so that another tunnel's equal route stays in force too. */
    return netlink_ensured(rtnl_route_add(interface->netlink, route, NLM_F_APPEND));
}

/* Returns how many are in place. Logs one line for all that are not: they may be a thousand. */
static size_t add_each(const struct interface *interface, const char *kind,
                       int (*add)(const struct interface *, const struct prefix *),
                       const struct prefix *prefixes, size_t count)
{
    size_t failures = 0;
    size_t first = 0;
    int cause = 0;
    for (size_t i = 0; i < count; i++) {
        int result = add(interface, &prefixes[i]);
        if (result < 0 && failures++ == 0) {
            first = i;
            cause = result;
        }
    }
    if (failures > 0)
        log_at(LOG_ERR, "%s: cannot add the %s %s: %s%s; %zu of %zu left out", interface->name,
               kind, prefix_text(&prefixes[first]).text, nl_geterror(cause),
               prefixes[first].ip.version == 6 ? " (is IPv6 turned off?)" : "", failures, count);
    return count - failures;
}

static void log_failure(const struct interface *interface, const char *action, int result)
{
    if (result < 0)
        log_at(LOG_ERR, "%s: cannot %s: %s", interface->name, action, nl_geterror(result));
}

bool interface_configure(unsigned index, const struct interface_plan *plan, struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    SCOPED(rtnl_link) link = NULL;
    int result = rtnl_link_get_kernel(netlink, (int)index, NULL, &link);
    if (result < 0)
        return fail(error, "cannot find the tunnel's interface: %s", nl_geterror(result));
    const struct interface interface = {netlink, link, index, rtnl_link_get_name(link)};

    log_failure(&interface, "set the MTU", set_mtu(&interface, plan->mtu));
    log_failure(&interface, "lengthen the queue", lengthen_queue(&interface, plan->queue_length));
    result = bring_up(&interface);
    if (result < 0)
        return fail(error, "cannot bring %s up: %s", interface.name, nl_geterror(result));

    /* In this order, since removing an address can take other addresses and routes with it. */
    log_failure(&interface, "remove old addresses", remove_old_addresses(&interface, plan));
    size_t added =
        add_each(&interface, "address", add_address, plan->addresses, plan->address_count);
    if (added == 0 && plan->address_count > 0)
        return fail(error,
                    "%s could be given none of its addresses; the tunnel needs a network of "
                    "an IP version that this host has turned on",
                    interface.name);
    add_each(&interface, "route", add_route, plan->routes, plan->route_count);
    log_failure(&interface, "remove old routes", remove_old_routes(&interface, plan));
    return true;
}

void interface_restore(unsigned index, const struct interface_plan *plan)
{
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    SCOPED(rtnl_link) link = NULL;
    if (!netlink || rtnl_link_get_kernel(netlink, (int)index, NULL, &link) < 0)
        return;
    const struct interface interface = {netlink, link, index, rtnl_link_get_name(link)};
    if (bring_up(&interface) < 0)
        return;
    for (size_t i = 0; i < plan->address_count; i++)
        add_address(&interface, &plan->addresses[i]);
    for (size_t i = 0; i < plan->route_count; i++)
        add_route(&interface, &plan->routes[i]);
}

uint64_t interface_dropped(unsigned index)
{
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    SCOPED(rtnl_link) link = NULL;
    return netlink && rtnl_link_get_kernel(netlink, (int)index, NULL, &link) == 0
               ? rtnl_link_get_stat(link, RTNL_LINK_TX_DROPPED)
               : 0;
}
