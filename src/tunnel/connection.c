/* Sets up, moves and clears a connection, and runs its timers. */
#include "dtlsvpn/tunnel/connection.h"

void connection_init(struct connection *connection, const struct tunnel_io *io,
                     struct buffer_pool *buffers, struct stack *stack, struct packet_ids ids,
                     usec_t now)
{
    *connection = (struct connection){.io = io,
                                      .features = stack_features(stack),
                                      .began_at = now,
                                      .heard_at = now,
                                      .ack_due = NEVER,
                                      .reassembly.budget = &buffers->budget};
    keyring_add(&connection->keys, stack, now);
    keyring_send_with(&connection->keys, stack);
    liveness_init(&connection->liveness);
    bool client = connection_is_client(connection);
    connection->next_id = client ? ids.to_server : ids.to_client;
    reorder_init(&connection->reorder, buffers, client ? ids.to_client : ids.to_server);
    random_fill(&io->random, &connection->flow_secret, sizeof connection->flow_secret);
}

void connection_clear(struct connection *connection)
{
    scheduler_free(connection->scheduler);
    connection->io->drops->count[DROP_GIVEN_UP] += reorder_clear(&connection->reorder);
    reassembly_clear(&connection->reassembly);
    keyring_clear(&connection->keys);
    *connection = (struct connection){0};
}

struct packet_ids connection_next_ids(const struct connection *connection)
{
    uint32_t sending = connection->scheduler ? connection->scheduler->next_id : connection->next_id;
    return (struct packet_ids){sending & PACKET_ID_MASK,
                               (uint32_t)connection->reorder.end & PACKET_ID_MASK};
}

struct path_set connection_data_paths(const struct connection *connection)
{
    if (connection->bond)
        return *connection->bond;
    size_t count = connection->express ? 2 : connection->path != NULL;
    return (struct path_set){MULTIPATH_FAILOVER, count, {connection->path, connection->express}};
}

void connection_update_scheduler(struct connection *connection, bool forced, usec_t now)
{
    struct path_set paths = connection_data_paths(connection);
    if (connection->scheduler)
        scheduler_set_paths(connection->scheduler, &paths, forced, now);
}

void connection_move(struct connection *connection, struct path *path, bool forced, usec_t now)
{
    if (path != connection->path || !path || !path_is_tcp(path)) {
        if (connection->scheduler && connection->express) /* the client closes it at once */
            scheduler_abandon(connection->scheduler, connection->express, now);
        connection->express = NULL;
    }
    connection->path = path;
    connection->liveness.answers = 0;
    connection_update_scheduler(connection, forced, now);
    if (forced) /* so that the peer retransmits only what is missing */
        connection_send_acks(connection, true, now);
}

void connection_set_express(struct connection *connection, struct path *express, usec_t now)
{
    const struct path *path = connection->path;
    if (express == connection->express ||
        (express && (!path || !path_is_tcp(path) || express == path || connection->bond)))
        return;
    if (connection->scheduler && connection->express)
        scheduler_abandon(connection->scheduler, connection->express, now);
    connection->express = express;
    connection_update_scheduler(connection, false, now);
}

void connection_set_bond(struct connection *connection, const struct path_set *bond, usec_t now)
{
    connection->bond = bond;
    connection_update_scheduler(connection, false, now);
}

struct path *connection_bonded_path_of(const struct connection *connection,
                                       const struct number_space *space)
{
    const struct path_set *bond = connection->bond;
    size_t count = bond ? bond->count : connection->express != NULL;
    for (size_t i = 0; i < count; i++) {
        struct path *path = bond ? bond->paths[i] : connection->express;
        if (connection_path_is_in(path, space))
            return path;
    }
    return NULL;
}

usec_t connection_advance(struct connection *connection, usec_t now)
{
    if (now >= connection->ack_due)
        connection_send_acks(connection, false, now);
    usec_t deadline = earlier(connection->ack_due, connection_send_waiting(connection, now));
    deadline = earlier(deadline, reorder_advance(&connection->reorder, now));
    deadline = earlier(deadline, reassembly_advance(&connection->reassembly, now));
    connection->io->drops->count[DROP_INCOMPLETE] += connection->reassembly.abandoned;
    connection->reassembly.abandoned = 0;
    connection_trim_spaces(connection);
    return earlier(deadline, keyring_advance(&connection->keys, now));
}

void connection_describe(const struct connection *connection, struct peer_view *view)
{
    const struct stack *stack = connection->keys.sending;
    view->counts.rx_bytes += connection->rx_bytes;
    view->counts.tx_bytes += connection->tx_bytes;
    view->connected_at = connection->began_at;
    view->heard_at = later(view->heard_at, connection->heard_at);
    view->multipath = connection_data_paths(connection).mode;
    view->protocol = connection->features.tunnel_version;
    view->node = stack_node(stack);
    view->post_quantum = connection_post_quantum(connection);
    view->layer_count = stack->depth;
    for (size_t i = 0; i < stack->depth; i++) {
        view->layers[i].suite = stack->sessions[i]->sending.suite->name;
        view->layers[i].group = stack->sessions[i]->group;
        view->layers[i].library = library_name(stack->sessions[i]->sending.suite->library);
    }
}
