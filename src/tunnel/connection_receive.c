/* The receive path: decrypts a record in place, handles what both ends treat alike, and classifies
 * the rest for the owner. Nothing here answers the peer, except to repeat the handshake's last
 * flight. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ecn.h"

/* One record on its way through. */
struct receive_state {
    struct connection *connection;
    struct number_space *space;
    struct path *from;
    uint8_t ecn;
    struct arrival *arrival;
    usec_t now;
    struct span reassembled;
    uint64_t sequence;
    bool in_order; /* it follows the highest record of its space */
};

static void reject(const struct receive_state *rx, enum drop reason)
{
    rx->arrival->kind = ARRIVAL_HANDLED;
    count_drop(rx->connection->io, reason);
}

static bool is_innermost(const struct receive_state *rx, const struct decrypted *decrypted)
{
    return decrypted->depth == rx->space->pool->stack->depth;
}

static void handle_path_message(const struct receive_state *rx, const struct message *message)
{
    struct connection *connection = rx->connection;
    if (!connection_has_acks(connection) ||
        (message->type == MESSAGE_ACK &&
         !connection_handle_ack(connection, &message->ack, rx->from, rx->now)))
        reject(rx, DROP_BAD_MESSAGE);
    else if (message->type == MESSAGE_RATE_REPORT && rx->from &&
             !path_reports_are_late(rx->from, rx->now))
        quality_update(&rx->from->quality[PATH_INBOUND], &message->report, rx->now);
    else if (message->type == MESSAGE_CAPACITY_PROBE || message->type == MESSAGE_CAPACITY_ANSWER)
        rx->arrival->kind = ARRIVAL_CAPACITY;
    else if (message->type == MESSAGE_BOND || message->type == MESSAGE_BOND_ACK)
        rx->arrival->kind = ARRIVAL_BOND;
    else if (message->type == MESSAGE_SPACES || message->type == MESSAGE_SPACES_ACK)
        rx->arrival->kind = ARRIVAL_SPACES;
}

static void handle_message(struct receive_state *rx, const struct decrypted *decrypted)
{
    struct connection *connection = rx->connection;
    struct arrival *arrival = rx->arrival;
    struct message *message = &arrival->message;
    if (!connection_is_ours(connection) ||
        !message_read(span_bytes(decrypted->plaintext.content), message)) {
        reject(rx, DROP_BAD_MESSAGE);
    } else if (message->type >= MESSAGE_ACK) {
        handle_path_message(rx, message);
    } else if (message->type == MESSAGE_FRAGMENT) {
        if (arrival->transient ||
            !reassembly_add(&connection->reassembly, &message->fragment, &rx->reassembled, rx->now))
            reject(rx, DROP_BAD_MESSAGE);
    } else if (!is_innermost(rx, decrypted)) {
        reject(rx, DROP_UNEXPECTED);
    } else if (message->type == MESSAGE_REPLACED) {
        arrival->kind = ARRIVAL_REPLACED;
    } else if (message->type == MESSAGE_LEAVE) {
        arrival->kind = ARRIVAL_LEAVE;
    } else {
        arrival->kind = ARRIVAL_SETTINGS;
        liveness_arrived(&connection->liveness, rx->now);
    }
}

static usec_t reorder_wait(const struct connection *connection)
{
    if (connection->bond) /* any of its paths may be the slow one */
        return REORDER_WAIT_MAX;
    usec_t rtt = connection->path ? connection->path->rtt.smoothed : 0;
    return between(REORDER_WAIT_MIN, REORDER_WAIT_RTTS * rtt, REORDER_WAIT_MAX);
}

static void handle_numbered_packet(const struct receive_state *rx, struct span content)
{
    struct connection *connection = rx->connection;
    struct reader reader = reader_of(span_bytes(content));
    struct packet_number number = packet_number_read(&reader);
    if (reader.left == 0 ||
        !connection_owe_ack(connection, rx->space, rx->sequence, rx->in_order, rx->now)) {
        reject(rx, DROP_BAD_PACKET);
        return;
    }
    if (rx->from)
        rx->from->data_heard_at = rx->now;
    if (rx->from && reader.left >= BULK_PACKET_MIN)
        rx->from->bulk_heard_at = rx->now;
    if (connection->holds_nothing)
        number.distance = 0;
    rx->arrival->packet = (struct span){content.data + PACKET_NUMBER_SIZE, reader.left};
    enum reorder_verdict verdict =
        reorder_add(&connection->reorder, number, span_bytes(rx->arrival->packet), rx->ecn,
                    reorder_wait(connection), rx->now);
    if (verdict == REORDER_DUPLICATE)
        reject(rx, DROP_DUPLICATE);
    else if (verdict == REORDER_DELIVER)
        rx->arrival->kind = ARRIVAL_PACKET;
}

static void handle_data(struct receive_state *rx, const struct decrypted *decrypted)
{
    struct connection *connection = rx->connection;
    struct span content = decrypted->plaintext.content;
    if (content.size > 0 && content.data[0] >> 4 == DATA_MESSAGE) {
        handle_message(rx, decrypted);
        return;
    }
    if (!is_innermost(rx, decrypted)) {
        reject(rx, DROP_UNEXPECTED); /* it lacks the protection of the inner layers */
        return;
    }
    if (connection_is_ours(connection))
        liveness_arrived(&connection->liveness, rx->now);
    if (content.size > 0 && is_numbered_packet(content.data[0]) &&
        connection_has_acks(connection)) {
        handle_numbered_packet(rx, content);
    } else {
        rx->arrival->kind = ARRIVAL_PACKET;
        rx->arrival->packet = content;
    }
}

static void handle_heartbeat(const struct receive_state *rx, struct bytes content)
{
    struct arrival *arrival = rx->arrival;
    struct heartbeat heartbeat;
    if (!heartbeat_read(content, &heartbeat)) {
        reject(rx, DROP_BAD_MESSAGE);
    } else if (heartbeat.type == HEARTBEAT_REQUEST) {
        arrival->kind = ARRIVAL_REQUEST;
        arrival->payload = heartbeat.payload;
    } else if (heartbeat.payload.size == HEARTBEAT_PAYLOAD_SIZE &&
               heartbeat_payload_read(heartbeat.payload, &arrival->echo)) {
        arrival->kind = ARRIVAL_ANSWER;
    } else {
        reject(rx, DROP_UNEXPECTED);
    }
}

static void handle_control(const struct receive_state *rx, const struct decrypted *decrypted)
{
    struct connection *connection = rx->connection;
    struct arrival *arrival = rx->arrival;
    struct bytes content = span_bytes(decrypted->plaintext.content);
    struct stack *stack = rx->space->pool->stack;
    uint8_t type = decrypted->plaintext.type;
    if (type == CONTENT_HEARTBEAT) {
        handle_heartbeat(rx, content);
    } else if (type == CONTENT_ROUTABILITY && routability_read(content, &arrival->routability)) {
        arrival->kind = ARRIVAL_ROUTABILITY;
    } else if (type == CONTENT_ALERT && content.size == ALERT_SIZE) {
        arrival->alert = content.data[1];
        if (content.data[0] != ALERT_WARNING || arrival->alert == ALERT_CLOSE_NOTIFY)
            arrival->kind = ARRIVAL_CLOSE;
    } else if (type == CONTENT_HANDSHAKE &&
               stack->sessions[decrypted->depth - 1]->last_flight.records.size > 0) {
        stack_send_last_flight(stack, decrypted->depth, connection->io, &stack->flow);
    } else {
        reject(rx, type == CONTENT_HANDSHAKE ? DROP_UNEXPECTED : DROP_BAD_MESSAGE);
    }
}

static bool handle_record(struct receive_state *rx, const struct record *record)
{
    struct connection *connection = rx->connection;
    struct decrypted decrypted;
    enum drop reason;
    rx->sequence = record->header.sequence;
    /* A record that was sent in fragments has a lower number than they have. */
    rx->in_order = rx->arrival->transient ||
                   (rx->space->window && rx->space->window->end == record->header.sequence);
    if (!stack_decrypt_in(rx->space, record, &decrypted, &reason)) {
        reject(rx, reason);
        return false;
    }
    /* A repeated Finished shows that the peer does not have these keys yet. */
    if (decrypted.plaintext.type != CONTENT_HANDSHAKE &&
        keyring_heard(&connection->keys, rx->space->pool->stack, rx->now))
        rx->arrival->new_keys = true;
    if (decrypted.plaintext.type == CONTENT_DATA)
        handle_data(rx, &decrypted);
    else if (!rx->arrival->transient)
        handle_control(rx, &decrypted);
    else
        reject(rx, DROP_UNEXPECTED);
    return true;
}

static void handle_reassembled(struct receive_state *rx)
{
    struct record record;
    size_t cid_size = rx->space->pool->session->receiving.cid.size;
    rx->arrival->transient = true;
    rx->space = record_read(&rx->reassembled, cid_size, &record)
                    ? keyring_find(&rx->connection->keys, record.header.cid)
                    : NULL;
    if (rx->space)
        handle_record(rx, &record);
    else
        reject(rx, DROP_BAD_MESSAGE);
}

bool connection_receive(struct connection *connection, struct number_space *space,
                        const struct record *record, struct path *from, uint8_t ecn,
                        struct arrival *arrival, usec_t now)
{
    /* The union is large, and is left as it is. */
    arrival->kind = ARRIVAL_HANDLED;
    arrival->new_keys = arrival->transient = false;
    struct receive_state rx = {connection, space, from, ecn, arrival, .now = now};
    if (!handle_record(&rx, record))
        return false;
    connection->heard_at = now;
    arrival->newest = space->pool->stack == connection->keys.sending &&
                      record->header.sequence + 1 == space->window->end;
    number_spaces_advance(space->pool, space->index);
    if (rx.reassembled.size > 0)
        handle_reassembled(&rx);
    return true;
}

void connection_deliver_released(struct connection *connection, packet_handler *handle, void *owner,
                                 usec_t now)
{
    if (!connection->reorder.released)
        return;
    for (struct held_packet *each = connection->reorder.released; each; each = each->next)
        handle(owner, (struct span){each->data, each->size}, each->ecn, now);
    connection->io->flush(connection->io->context);
    reorder_free_released(&connection->reorder);
}

bool connection_admit(struct connection *connection, struct span packet, uint8_t ecn)
{
    if (!ecn_carry_in(packet.data, ecn)) {
        count_drop(connection->io, DROP_CONGESTION);
        return false;
    }
    connection->rx_bytes += packet.size;
    return true;
}
