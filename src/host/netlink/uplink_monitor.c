/* Listens to the kernel's announcements. Only their coming matters, never what they say, so none
 * is missed when the socket overflows. */
#include "dtlsvpn/host/netlink/uplinks.h"

#include "netlink.h"

#include <errno.h>
#include <stdlib.h>

/* For one call, so that a storm of changes cannot hold up the caller's loop. */
enum { DRAIN_MAX = 4096 };

struct uplink_monitor {
    struct nl_sock *netlink;
};

struct uplink_monitor *uplink_monitor_new(struct error *error)
{
    struct nl_sock *netlink = netlink_open(error);
    if (!netlink)
        return NULL;
    struct uplink_monitor *monitor = malloc(sizeof *monitor);
    int result = -NLE_NOMEM;
    if (monitor)
        result = nl_socket_add_memberships(
            netlink, RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_ROUTE,
            RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_RULE, RTNLGRP_NONE);
    if (result < 0) {
        error_set(error, EXIT_FAILURE, "cannot watch the host's links: %s", nl_geterror(result));
        nl_socket_free(netlink);
        free(monitor);
        return NULL;
    }
    nl_socket_add_membership(netlink, RTNLGRP_NEXTHOP); /* fails before Linux 5.3, which has none */
    monitor->netlink = netlink;
    return monitor;
}

void uplink_monitor_free(struct uplink_monitor *monitor)
{
    if (monitor)
        nl_socket_free(monitor->netlink);
    free(monitor);
}

int uplink_monitor_fd(const struct uplink_monitor *monitor)
{
    return nl_socket_get_fd(monitor->netlink);
}

void uplink_monitor_drain(struct uplink_monitor *monitor)
{
    for (int count = 0; count < DRAIN_MAX; count++) {
        if (recv(uplink_monitor_fd(monitor), NULL, 0, MSG_DONTWAIT) < 0 && errno != ENOBUFS)
            return;
    }
}
