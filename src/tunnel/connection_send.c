/* The send path: each packet is segmented straight into the outbox, and encrypted there. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ecn.h"
#include "dtlsvpn/packet/segment.h"

#include <assert.h>

static size_t largest_record(const struct connection *connection)
{
    size_t asked = connection->features.fragment_max;
    return asked > 0 ? asked + stack_overhead(connection->keys.sending, 1) : PATH_MTU_MAX;
}

/* The largest datagram that the path carries. Other implementations cannot take fragments, so
 * theirs are sent whatever their size. */
static size_t room_on_path(const struct connection *connection)
{
    const struct path *path = connection->path;
    if (!path || !connection_is_ours(connection))
        return largest_record(connection);
    return path->mtu.mtu - path_header_size(path);
}

size_t connection_room(const struct connection *connection)
{
    const struct stack *stack = connection->keys.sending;
    return room_on_path(connection) - stack_overhead(stack, stack->depth);
}

/* Copies and fragments go without ECN, so that congestion drops them. */
static struct send_options send_options_of_data(const struct connection *connection, uint8_t ecn)
{
    return (struct send_options){connection->path->gso == GSO_WORKS, ecn};
}

/* A message of the outermost layer, which is neither retransmitted nor acked. */
static void send_outer_message(struct connection *connection, const struct message *message,
                               size_t most, struct send_options send_options)
{
    struct stack *stack = connection->keys.sending;
    uint8_t *record = outbox_reserve(connection->io->outbox, most + stack_overhead(stack, 1));
    struct writer writer = writer_of(record + stack_headroom(stack, 1), most);
    message_write(&writer, message);
    size_t size = stack_encrypt(stack, 1, CONTENT_DATA, record, writer.size);
    if (size > 0)
        outbox_commit(connection->io->outbox, &connection->path->flow, size, send_options);
}

void connection_send_ack(struct connection *connection)
{
    const struct replay_window *window = &connection->keys.sending->sessions[0]->data;
    struct message message = {.type = MESSAGE_ACK,
                              .ack = {.end = window->end, .latest = replay_window_latest(window)}};
    acks_write(&connection->acks, &message.ack);
    if (connection->path)
        send_outer_message(connection, &message, MESSAGE_OVERHEAD_MAX, (struct send_options){0});
}

/* Fragments of equal size make one GSO batch. */
static void send_in_fragments(struct connection *connection, struct bytes record)
{
    size_t most =
        room_on_path(connection) - stack_overhead(connection->keys.sending, 1) - FRAGMENT_OVERHEAD;
    size_t each = howmany(record.size, howmany(record.size, most));
    struct message message = {
        .type = MESSAGE_FRAGMENT,
        .fragment = {.id = connection->next_fragment_id++, .total = (uint16_t)record.size}};
    for (size_t offset = 0; offset < record.size; offset += each) {
        message.fragment.offset = (uint16_t)offset;
        message.fragment.data =
            (struct bytes){record.data + offset, MIN(each, record.size - offset)};
        send_outer_message(connection, &message, FRAGMENT_OVERHEAD + each,
                           send_options_of_data(connection, ECN_NOT_ECT));
    }
}

void connection_send_copy(struct connection *connection, struct bytes record)
{
    assert(connection->path);
    if (record.size > room_on_path(connection))
        send_in_fragments(connection, record);
    else
        outbox_add(connection->io->outbox, &connection->path->flow, record,
                   send_options_of_data(connection, ECN_NOT_ECT));
}

/* Watches the largest record since the last that was confirmed, in case the path has shrunk. */
static void track_if_large(struct connection *connection, uint64_t record_id, size_t size,
                           usec_t now)
{
    struct path *path = connection->path;
    size_t outer_size = MIN(size + path_header_size(path), (size_t)path->mtu.mtu);
    if (outer_size <= path->mtu.base)
        return;
    if (path->mtu.confirm_by == NEVER || outer_size > connection->large.size ||
        (outer_size == connection->large.size && connection->large.overtaken)) {
        connection->large.record_id = record_id;
        connection->large.size = outer_size;
        connection->large.overtaken = false;
        mtu_search_used(&path->mtu, now + MTU_CONFIRM_TIME + 2 * rtt_timeout(&path->rtt));
    }
}

/* Room for the content of a record of all layers. */
static uint8_t *begin_record(struct connection *connection, size_t content_size, usec_t now)
{
    const struct stack *stack = connection->keys.sending;
    size_t size = content_size + stack_overhead(stack, stack->depth);
    /* Send waiting records ahead of their pace, rather than push them out of the buffer. */
    while (connection->path && retransmit_buffer_is_blocked(&connection->retransmit, size))
        connection_retransmit(connection, 1, now);
    return outbox_reserve(connection->io->outbox, size) + stack_headroom(stack, stack->depth);
}

/* For a record that needs fragments or a second copy. It is first moved out of the outbox. */
static void send_out_of_place(struct connection *connection, struct bytes record)
{
    uint8_t copy[PATH_MTU_MAX];
    assert(record.size <= sizeof copy);
    memcpy(copy, record.data, record.size);
    record.data = copy;
    connection_send_copy(connection, record);
    if (connection->mirror && path_spend(connection->mirror, record.size))
        outbox_add(connection->io->outbox, &connection->mirror->flow, record,
                   (struct send_options){0});
    else if (connection->mirror)
        count_drop(connection->io, DROP_UNVERIFIED_ADDRESS);
}

static void send_in_place(struct connection *connection, uint64_t record_id, size_t size,
                          uint8_t ecn, usec_t now)
{
    struct path *path = connection->path;
    size_t batch_size = outbox_commit(connection->io->outbox, &path->flow, size,
                                      send_options_of_data(connection, ecn));
    if (batch_size == size || !connection_is_ours(connection))
        return;
    struct gso_blackhole *detector =
        &connection->gso_blackholes[batch_size > room_on_path(connection)];
    if (gso_blackhole_sent(detector, record_id, path, &connection->acks, now))
        path->gso = GSO_BLACKHOLED;
}

static void finish_record(struct connection *connection, uint8_t *content, size_t content_size,
                          uint8_t ecn, usec_t now)
{
    struct stack *stack = connection->keys.sending;
    uint64_t record_id = stack->first_record_id + stack->sessions[0]->next_sequence;
    uint8_t *start = content - stack_headroom(stack, stack->depth);
    struct bytes record = {start,
                           stack_encrypt(stack, stack->depth, CONTENT_DATA, start, content_size)};
    if (record.size == 0) {
        count_drop(connection->io, DROP_NOT_CONNECTED);
        return;
    }

    bool kept = connection->features.routability &&
                retransmit_buffer_add(&connection->retransmit, record_id, record, now);
    if (connection_is_ours(connection)) {
        acks_sent(&connection->acks, record_id, now);
        if (connection->path)
            track_if_large(connection, record_id, record.size, now);
    }
    if (!connection->path && !kept)
        count_drop(connection->io, DROP_NOT_CONNECTED);
    if (!connection->path || retransmit_buffer_has_waiting(&connection->retransmit))
        return;
    if (record.size > room_on_path(connection) || connection->mirror)
        send_out_of_place(connection, record);
    else
        send_in_place(connection, record_id, record.size, ecn, now);
}

void connection_send_packet(struct connection *connection, struct bytes packet,
                            const struct offload *offload, usec_t now)
{
    const struct stack *stack = connection->keys.sending;
    size_t overhead = stack_overhead(stack, stack->depth);
    struct segmenter segmenter;
    if (!segmenter_start(&segmenter, packet, offload)) {
        count_drop(connection->io, DROP_BAD_PACKET);
        return;
    }
    /* TCP can be cut anywhere, so it never needs fragments. */
    segmenter_limit(&segmenter, connection_room(connection));
    /* Other implementations would lose a mark of congestion (RFC 6040, 4.3). */
    uint8_t ecn = connection_is_ours(connection) ? ecn_of(packet.data) : ECN_NOT_ECT;
    for (size_t size; (size = segmenter_next_size(&segmenter)) > 0;) {
        if (size + overhead > largest_record(connection)) {
            count_drop(connection->io, DROP_TOO_BIG);
            return;
        }
        uint8_t *content = begin_record(connection, size, now);
        segmenter_write(&segmenter, content);
        finish_record(connection, content, size, ecn, now);
        connection->tx_bytes += size;
    }
}

void connection_send_settings(struct connection *connection, enum message_type type,
                              const struct chunk *chunk, usec_t now)
{
    size_t most = MESSAGE_OVERHEAD_MAX + chunk->data.size;
    struct writer writer = writer_of(begin_record(connection, most, now), most);
    message_write(&writer, &(struct message){.type = (uint8_t)type, .chunk = *chunk});
    assert(!writer.failed);
    finish_record(connection, writer.start, writer.size, ECN_NOT_ECT, now);
}

/* The connection's last record, so it cannot wait behind others. */
void connection_send_replaced(struct connection *connection)
{
    struct stack *stack = connection->keys.sending;
    uint8_t memory[MESSAGE_OVERHEAD_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    message_write(&writer, &(struct message){.type = MESSAGE_REPLACED});
    stack_send(stack, stack->depth, CONTENT_DATA, writer_bytes(&writer), connection->io,
               &connection->path->flow);
}
