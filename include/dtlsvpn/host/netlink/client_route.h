/* The routes by which a node of a cluster says which clients it has, for a routing daemon to
 * announce: doc/cluster.md. They vanish with the tunnel's interface. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

/* `ip route show proto 212` lists them. */
enum { CLIENT_ROUTE_PROTOCOL = 212 };

struct client_route_table;

MUST_CHECK struct client_route_table *client_route_table_open(unsigned interface_index,
                                                              struct error *error);
/* Accepts NULL. */
void client_route_table_close(struct client_route_table *table);

/* The later a client has connected, in Unix time, the lower is the metric. So the route to its
 * present node wins over one that a dead node has left behind. */
MUST_CHECK bool client_route_add(struct client_route_table *table, const struct prefix *network,
                                 int64_t connected_at, struct error *error);
/* Adds one that should be there. Returns whether it was missing. */
bool client_route_restore(struct client_route_table *table, const struct prefix *network,
                          int64_t connected_at);
void client_route_delete(struct client_route_table *table, const struct prefix *network,
                         int64_t connected_at);
