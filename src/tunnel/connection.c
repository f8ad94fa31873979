/* Sets up, moves and clears a connection, and runs its timers. */
#include "dtlsvpn/tunnel/connection.h"

void connection_init(struct connection *connection, const struct tunnel_io *io,
                     struct budget *buffers, struct stack *stack, usec_t now)
{
    *connection = (struct connection){.io = io,
                                      .features = stack_features(stack),
                                      .heard_at = now,
                                      .retransmit.budget = buffers,
                                      .reassembly.budget = buffers};
    keyring_add(&connection->keys, stack, now);
    keyring_send_with(&connection->keys, stack);
    acks_init(&connection->acks);
}

void connection_clear(struct connection *connection)
{
    keyring_clear(&connection->keys);
    retransmit_buffer_clear(&connection->retransmit);
    reassembly_clear(&connection->reassembly);
    *connection = (struct connection){0};
}

void connection_move(struct connection *connection, struct path *path, bool forced, usec_t now)
{
    connection->path = path;
    connection->large.size = 0;
    memset(connection->gso_blackholes, 0, sizeof connection->gso_blackholes);
    acks_restart(&connection->acks, now);
    connection->acks.answers = 0;
    if (!forced)
        return;
    connection_retransmit_start(connection, now);
    if (connection_is_ours(connection))
        connection->acks.ack_due = now; /* so that the peer retransmits only what is missing */
}

usec_t connection_advance(struct connection *connection, usec_t now)
{
    if (now >= connection->acks.ack_due)
        connection_send_ack(connection);
    usec_t deadline =
        earlier(connection->acks.ack_due, connection_retransmit_advance(connection, now));
    deadline = earlier(deadline, retransmit_buffer_advance(&connection->retransmit, now));
    deadline = earlier(deadline, reassembly_advance(&connection->reassembly, now));
    connection->io->drops->count[DROP_INCOMPLETE] += connection->reassembly.abandoned;
    connection->reassembly.abandoned = 0;
    return earlier(deadline, keyring_advance(&connection->keys, now));
}

void connection_describe(const struct connection *connection, struct peer_view *view)
{
    const struct stack *stack = connection->keys.sending;
    view->counts.rx_bytes += connection->rx_bytes;
    view->counts.tx_bytes += connection->tx_bytes;
    view->layer_count = stack->depth;
    for (size_t i = 0; i < stack->depth; i++) {
        view->layers[i].suite = stack->sessions[i]->sending.suite->name;
        view->layers[i].group = stack->sessions[i]->group;
    }
}
