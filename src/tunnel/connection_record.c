/* Encrypts a record into the outbox, in its path's number space, and cuts it up if it is too big.
 */
#include "dtlsvpn/tunnel/connection.h"

#include <assert.h>

static size_t largest_record(const struct connection *connection)
{
    size_t asked = connection->features.fragment_max;
    return asked > 0 ? asked + stack_overhead(connection->keys.sending, 1) : PATH_MTU_MAX;
}

/* Other implementations cannot take fragments, so theirs are sent whatever their size. */
static size_t largest_datagram(const struct connection *connection, const struct path *path)
{
    if (!path || !connection_is_ours(connection))
        return largest_record(connection);
    return path->mtu.mtu - path_header_size(path);
}

static size_t content_of(const struct connection *connection, size_t record_size)
{
    const struct stack *stack = connection->keys.sending;
    return record_size - MIN(stack_overhead(stack, stack->depth), record_size);
}

size_t connection_room(const struct connection *connection, const struct path *path)
{
    return content_of(connection, largest_datagram(connection, path));
}

size_t connection_content_max(const struct connection *connection)
{
    return content_of(connection, largest_record(connection));
}

/* Queues the record that lies in the outbox. */
static void commit(const struct connection *connection, struct path *path, size_t size,
                   struct send_options send_options, struct departure *departure)
{
    size_t batch_size = outbox_commit(connection->io->outbox, &path->flow, size, send_options);
    size_t wire_size = size + path_header_size(path);
    path->counts.bytes[PATH_OUTBOUND] += wire_size;
    path->room -= MIN(size, path->room);
    departure->wire_size += wire_size;
    departure->largest_datagram = MAX(departure->largest_datagram, wire_size);
    departure->batch_size = batch_size > size ? batch_size : 0;
}

/* Fragments of equal size make one GSO batch. They go without ECN, so that congestion drops them.
 */
static void send_in_fragments(struct connection *connection, struct path *path,
                              struct number_space *space, struct bytes record, bool by_gso,
                              struct departure *departure)
{
    struct stack *stack = space->pool->stack;
    size_t overhead = stack_overhead(stack, 1) + FRAGMENT_OVERHEAD;
    size_t each =
        howmany(record.size, howmany(record.size, largest_datagram(connection, path) - overhead));
    struct message message = {
        .type = MESSAGE_FRAGMENT,
        .fragment = {.id = connection->next_fragment_id++, .total = (uint16_t)record.size}};
    for (size_t offset = 0; offset < record.size; offset += each) {
        message.fragment.offset = (uint16_t)offset;
        message.fragment.data =
            (struct bytes){record.data + offset, MIN(each, record.size - offset)};
        uint8_t *room = outbox_reserve(connection->io->outbox, overhead + each);
        struct writer writer = writer_of(room + stack_headroom(stack, 1), FRAGMENT_OVERHEAD + each);
        message_write(&writer, &message);
        size_t size = stack_encrypt_from(stack, 1, CONTENT_DATA,
                                         number_space_take(space, &connection->io->random), room,
                                         (struct span){writer.start, writer.size});
        if (size > 0)
            commit(connection, path, size, (struct send_options){.by_gso = by_gso}, departure);
    }
}

static void send_to_mirror(const struct connection *connection, struct bytes record)
{
    if (path_spend(connection->mirror, record.size))
        outbox_add(connection->io->outbox, &connection->mirror->flow, record,
                   (struct send_options){0});
    else
        count_drop(connection->io, DROP_UNVERIFIED_ADDRESS);
}

/* For a record that needs fragments or a second copy. It is first moved out of the outbox. */
static void send_out_of_place(struct connection *connection, struct path *path,
                              struct number_space *space, struct bytes record,
                              struct send_options send_options, struct departure *departure)
{
    uint8_t copy[PATH_MTU_MAX];
    assert(record.size <= sizeof copy);
    memcpy(copy, record.data, record.size);
    record.data = copy;
    if (record.size > largest_datagram(connection, path))
        send_in_fragments(connection, path, space, record, send_options.by_gso, departure);
    else
        commit(connection, path, record.size, send_options, departure);
    if (connection->mirror)
        send_to_mirror(connection, record);
}

struct departure connection_send_record(struct connection *connection, struct path *path,
                                        size_t depth, uint8_t type, struct span content,
                                        struct send_options send_options)
{
    struct number_space *space = connection_space_for(connection, path);
    if (!space) {
        count_drop(connection->io, DROP_NOT_CONNECTED);
        return (struct departure){0};
    }
    struct stack *stack = space->pool->stack;
    size_t most = content.size + stack_overhead(stack, depth);
    if (!path_spend(path, most)) {
        count_drop(connection->io, DROP_UNVERIFIED_ADDRESS);
        return (struct departure){0};
    }
    struct record_number number = number_space_take(space, &connection->io->random);
    uint8_t *room = outbox_reserve(connection->io->outbox, most);
    struct bytes record = {room, stack_encrypt_from(stack, depth, type, number, room, content)};
    if (record.size == 0)
        return (struct departure){0};

    struct departure departure = {.space = space, .sequence = number.sequence};
    if (type == CONTENT_DATA &&
        (record.size > largest_datagram(connection, path) || connection->mirror))
        send_out_of_place(connection, path, space, record, send_options, &departure);
    else
        commit(connection, path, record.size, send_options, &departure);
    return departure;
}
