/* Adds and deletes single routes, over one socket that stays open. */
#include "dtlsvpn/host/netlink/client_route.h"

#include "netlink.h"

#include <stdlib.h>

struct client_route_table {
    struct nl_sock *netlink;
    unsigned interface_index;
};

struct client_route_table *client_route_table_open(unsigned interface_index, struct error *error)
{
    struct nl_sock *netlink = netlink_open(error);
    struct client_route_table *table = netlink ? malloc(sizeof *table) : NULL;
    if (table) {
        *table = (struct client_route_table){netlink, interface_index};
    } else if (netlink) {
        nl_socket_free(netlink);
        error_set(error, EXIT_FAILURE, "out of memory");
    }
    return table;
}

void client_route_table_close(struct client_route_table *table)
{
    if (table)
        nl_socket_free(table->netlink);
    free(table);
}

static struct rtnl_route *new_route(const struct client_route_table *table,
                                    const struct prefix *network, int64_t connected_at)
{
    struct rtnl_route *route =
        netlink_new_route(network, table->interface_index, &(struct ip_address){0});
    if (route) {
        rtnl_route_set_protocol(route, CLIENT_ROUTE_PROTOCOL);
        rtnl_route_set_priority(route, UINT32_MAX - (uint32_t)connected_at);
    }
    return route;
}

bool client_route_add(struct client_route_table *table, const struct prefix *network,
                      int64_t connected_at, struct error *error)
{
    SCOPED(rtnl_route) route = new_route(table, network, connected_at);
    int result =
        route ? netlink_ensured(rtnl_route_add(table->netlink, route, NLM_F_APPEND)) : -NLE_NOMEM;
    return result == 0 || fail(error, "cannot add the route to %s: %s", prefix_text(network).text,
                               nl_geterror(result));
}

bool client_route_restore(struct client_route_table *table, const struct prefix *network,
                          int64_t connected_at)
{
    SCOPED(rtnl_route) route = new_route(table, network, connected_at);
    return route && rtnl_route_add(table->netlink, route, NLM_F_APPEND) == 0;
}

void client_route_delete(struct client_route_table *table, const struct prefix *network,
                         int64_t connected_at)
{
    SCOPED(rtnl_route) route = new_route(table, network, connected_at);
    if (route)
        rtnl_route_delete(table->netlink, route, 0);
}
