/* Sets up, moves and clears a connection, and runs its timers. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/base/timers.h"

enum { FIRST_BURST_SIZE = 4096 };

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
    retransmit_buffer_rewind(&connection->retransmit);
    connection->burst_at = now;
    connection->burst_size = FIRST_BURST_SIZE;
    if (connection_is_ours(connection))
        connection->acks.ack_due = now; /* so that the peer retransmits only what is missing */
}

static usec_t pace(struct connection *connection, usec_t now)
{
    if (!connection->path || !retransmit_buffer_has_waiting(&connection->retransmit))
        return NEVER;
    if (now >= connection->burst_at) {
        connection_send_waiting(connection, connection->burst_size, now);
        connection->burst_size = MIN(2 * connection->burst_size, (size_t)RETRANSMIT_BYTES_MAX);
        connection->burst_at =
            now + later(connection->path->rtt.smoothed / RETRANSMIT_BURSTS_PER_RTT,
                        RETRANSMIT_BURST_INTERVAL_MIN);
    }
    return retransmit_buffer_has_waiting(&connection->retransmit) ? connection->burst_at : NEVER;
}

usec_t connection_advance(struct connection *connection, usec_t now)
{
    if (now >= connection->acks.ack_due)
        connection_send_ack(connection);
    usec_t deadline = earlier(connection->acks.ack_due, pace(connection, now));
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
