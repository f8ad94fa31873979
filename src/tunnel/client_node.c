/* Keeps a client's TCP connections at its node of a cluster, and leaves a node that stops.
 * connector.c chooses the node of each handshake over UDP. */
#include "client_state.h"

#include "dtlsvpn/base/timers.h"

/* Returns whether this is news, on a client of a cluster. */
static bool avoid_node(struct client *client)
{
    if (client->connector.plan.node == 0 || client->connector.leaves_node)
        return false;
    client->connector.leaves_node = true;
    connector_reset(&client->connector); /* a rekey under way is for this node */
    return true;
}

static void drop_tcp_connections(struct client *client)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        client->tcp.routes[i].unwanted = client->tcp.routes[i].state != TCP_ROUTE_IDLE;
        client->tcp.routes[i].misdirected = 0;
    }
}

/* Over UDP the connection lasts until the next handshake is done. A TCP connection ends at this
 * node, so it has to go first. */
void client_leave_node(struct client *client)
{
    const struct candidate *active = client->failover.active;
    if (!avoid_node(client) || !active || !path_is_tcp(&active->path))
        return;
    client_close(client, "its node of the cluster is stopping");
    drop_tcp_connections(client);
}

void client_give_up_node(struct client *client)
{
    if (avoid_node(client))
        drop_tcp_connections(client);
}

/* As with handshakes, tries take turns once the node is in doubt. A new link's first is for it. */
static bool tries_elsewhere(const struct client *client, const struct tcp_route *route, usec_t now)
{
    usec_t since =
        client->connected ? client->failover.suspect_since : client->connector.needed_since;
    bool in_doubt =
        since > 0 && now - since >= NODE_PATIENCE && route->changed_at > route->listed_at;
    return !route->avoided_node && route->misdirected == 0 &&
           (in_doubt || (client->connector.leaves_node && !client->connected));
}

uint16_t client_choose_node(const struct client *client, struct tcp_route *route, usec_t now)
{
    uint8_t node = client->connector.plan.node;
    route->seeks_node = node != 0 && !tries_elsewhere(client, route, now);
    route->avoided_node = node != 0 && !route->seeks_node;
    return route->avoided_node ? node | NODE_CHOICE_AVOID : node;
}

void client_take_node(struct client *client, uint8_t node)
{
    client->connector.plan.node = node;
    client->connector.leaves_node = false;
    for (size_t i = 0; i < PATHS_MAX; i++)
        client->tcp.routes[i].avoided_node = false;
}

/* A NAT or a proxy has changed the port that made the choice, so the node is one at random. */
void client_handle_node_notice(struct client *client, const struct candidate *from)
{
    struct tcp_route *route = from == &client->express.candidate ? &client->express.route : NULL;
    for (struct tcp_route *each = client->tcp.routes; each < client->tcp.routes + PATHS_MAX; each++)
        if (each->state == TCP_ROUTE_OPEN && each->flow.socket == from->spec.flow.socket)
            route = each;
    if (route && route->seeks_node && !route->unwanted)
        route->unwanted = ++route->misdirected < NODE_SEARCH_DIALS_MAX;
}
