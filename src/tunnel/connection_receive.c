/* The receive path: decrypts a record in place, handles what both ends treat alike, and classifies
 * the rest for the owner. Nothing here answers the peer, except to repeat the handshake's last
 * flight. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/packet/ecn.h"

/* One record on its way through. */
struct receive_state {
    struct connection *connection;
    struct stack *stack;
    struct path *from;
    struct arrival *arrival;
    usec_t now;
    struct span reassembled;
};

static void reject(const struct receive_state *rx, enum drop reason)
{
    rx->arrival->kind = ARRIVAL_HANDLED;
    count_drop(rx->connection->io, reason);
}

static void check_large_record(struct connection *connection, const struct ack *ack)
{
    if (!connection->path || connection->large.size == 0 || connection->large.record_id >= ack->end)
        return;
    uint64_t age = ack->end - 1 - connection->large.record_id;
    connection->large.overtaken = true;
    if (age < 64 && ack->latest >> age & 1) {
        mtu_search_confirmed(&connection->path->mtu);
        connection->large.size = 0;
    }
}

static void handle_ack(const struct receive_state *rx, struct ack *ack)
{
    struct connection *connection = rx->connection;
    if (ack->end > rx->stack->sessions[0]->next_sequence) {
        reject(rx, DROP_BAD_MESSAGE);
        return;
    }
    ack->end += rx->stack->first_record_id;
    retransmit_buffer_confirm(&connection->retransmit, ack->end, ack->latest, rx->now);
    check_large_record(connection, ack);
    for (size_t i = 0; i < COUNT_OF(connection->gso_blackholes); i++)
        gso_blackhole_ack(&connection->gso_blackholes[i], ack);
    if (acks_read(&connection->acks, ack, rx->now) && rx->from && rx->from == connection->path)
        path_confirm(rx->from, rx->now);
}

static void handle_message(struct receive_state *rx, const struct decrypted *decrypted)
{
    struct connection *connection = rx->connection;
    struct arrival *arrival = rx->arrival;
    struct message *message = &arrival->message;
    if (!connection_is_ours(connection) ||
        !message_read(span_bytes(decrypted->plaintext.content), message)) {
        reject(rx, DROP_BAD_MESSAGE);
    } else if (message->type == MESSAGE_ACK) {
        handle_ack(rx, &message->ack);
    } else if (message->type == MESSAGE_FRAGMENT) {
        if (arrival->transient ||
            !reassembly_add(&connection->reassembly, &message->fragment, &rx->reassembled, rx->now))
            reject(rx, DROP_BAD_MESSAGE);
    } else if (decrypted->depth < rx->stack->depth) {
        reject(rx, DROP_UNEXPECTED);
    } else if (message->type == MESSAGE_REPLACED) {
        arrival->kind = ARRIVAL_REPLACED;
    } else {
        arrival->kind = ARRIVAL_SETTINGS;
        acks_arrived(&connection->acks, rx->now);
    }
}

static void handle_data(struct receive_state *rx, const struct decrypted *decrypted)
{
    struct span content = decrypted->plaintext.content;
    if (content.size > 0 && content.data[0] >> 4 == DATA_MESSAGE) {
        handle_message(rx, decrypted);
    } else if (decrypted->depth < rx->stack->depth) {
        reject(rx, DROP_UNEXPECTED); /* it lacks the protection of the inner layers */
    } else {
        rx->arrival->kind = ARRIVAL_PACKET;
        rx->arrival->packet = content;
        if (connection_is_ours(rx->connection))
            acks_arrived(&rx->connection->acks, rx->now);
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
               rx->stack->sessions[decrypted->depth - 1]->last_flight.records.size > 0) {
        stack_send_last_flight(rx->stack, decrypted->depth, connection->io, &rx->stack->flow);
    } else {
        reject(rx, type == CONTENT_HANDSHAKE ? DROP_UNEXPECTED : DROP_BAD_MESSAGE);
    }
}

static bool handle_record(struct receive_state *rx, const struct record *record)
{
    struct connection *connection = rx->connection;
    struct decrypted decrypted;
    enum drop reason;
    if (!stack_decrypt(rx->stack, record, &decrypted, &reason)) {
        reject(rx, reason);
        return false;
    }
    /* A repeated Finished shows that the peer does not have these keys yet. */
    if (decrypted.plaintext.type != CONTENT_HANDSHAKE &&
        keyring_heard(&connection->keys, rx->stack, rx->now))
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
    size_t cid_size = rx->stack->sessions[0]->receiving.cid.size;
    rx->arrival->transient = true;
    rx->stack = record_read(&rx->reassembled, cid_size, &record)
                    ? keyring_find(&rx->connection->keys, record.header.cid)
                    : NULL;
    if (rx->stack)
        handle_record(rx, &record);
    else
        reject(rx, DROP_BAD_MESSAGE);
}

bool connection_receive(struct connection *connection, struct stack *stack,
                        const struct record *record, struct path *from, struct arrival *arrival,
                        usec_t now)
{
    *arrival = (struct arrival){.kind = ARRIVAL_HANDLED};
    struct receive_state rx = {connection, stack, from, arrival, now, {0}};
    if (!handle_record(&rx, record))
        return false;
    connection->heard_at = now;
    arrival->newest = stack == connection->keys.sending &&
                      record->header.sequence + 1 == stack->sessions[0]->received_end;
    if (rx.reassembled.size > 0)
        handle_reassembled(&rx);
    return true;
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
