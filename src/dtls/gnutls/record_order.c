/* RFC 6347, 4.2.2 and 4.2.3. */
#include "record_order.h"

#include <stdlib.h>

struct fragment {
    struct bytes whole;
    uint8_t type;
    uint16_t message;
    uint32_t message_size;
    uint32_t start;
    uint32_t end;
};

static bool read_fragment(struct reader *reader, struct fragment *fragment)
{
    const uint8_t *first = reader->next;
    fragment->type = read_u8(reader);
    fragment->message_size = (uint32_t)read_number(reader, 3);
    fragment->message = read_u16(reader);
    fragment->start = (uint32_t)read_number(reader, 3);
    fragment->end = fragment->start + (uint32_t)read_vector(reader, 3).size;
    fragment->whole = (struct bytes){first, (size_t)(reader->next - first)};
    return !reader->failed && fragment->end <= fragment->message_size;
}

static bool keep(struct record_order *order, const struct record_header *header, struct bytes body)
{
    size_t size = RECORD_HEADER_SIZE + body.size;
    uint8_t *grown = realloc(order->waiting.data, order->waiting.size + size);
    if (!grown)
        return false;
    struct writer writer = writer_of(grown + order->waiting.size, size);
    record_write_header(&writer, header, body.size);
    write_bytes(&writer, body.data, body.size);
    order->waiting = (struct span){grown, order->waiting.size + size};
    return true;
}

bool record_order_add(struct record_order *order, struct bytes bytes)
{
    struct span rest = {(uint8_t *)bytes.data, bytes.size};
    struct record record;
    if (!record_read(&rest, 0, &record))
        return true;
    if (record.header.epoch != EPOCH_CLEAR || record.header.type != CONTENT_HANDSHAKE)
        return keep(order, &record.header, span_bytes(record.body));
    struct reader reader = reader_of(span_bytes(record.body));
    for (struct fragment fragment; read_fragment(&reader, &fragment);)
        if (fragment.message >= order->next_message && !keep(order, &record.header, fragment.whole))
            return false;
    return true;
}

/* Whether it goes on where the last one has ended. If so, it counts as given out. */
static bool take_fragment(struct record_order *order, struct bytes body)
{
    struct reader reader = reader_of(body);
    struct fragment fragment;
    if (!read_fragment(&reader, &fragment) || fragment.message != order->next_message ||
        fragment.start > order->next_offset ||
        (fragment.end <= order->next_offset && fragment.message_size > 0))
        return false;
    order->next_offset = fragment.end;
    if (fragment.end == fragment.message_size) {
        order->next_message++;
        order->next_offset = 0;
        order->last_type = fragment.type;
    }
    return true;
}

static bool take(struct record_order *order, const struct record *record, uint8_t last_in_clear)
{
    if (record->header.epoch != EPOCH_CLEAR)
        return order->cipher_has_changed;
    if (order->cipher_has_changed)
        return false;
    if (record->header.type == CONTENT_HANDSHAKE)
        return take_fragment(order, span_bytes(record->body));
    order->cipher_has_changed =
        record->header.type == CONTENT_CHANGE_CIPHER_SPEC && order->last_type == last_in_clear;
    return order->cipher_has_changed || record->header.type == CONTENT_ALERT;
}

struct bytes record_order_next(struct record_order *order, uint8_t last_in_clear)
{
    struct span rest = {order->waiting.data, order->waiting.size};
    for (struct record record; record_read(&rest, 0, &record);) {
        if (!take(order, &record, last_in_clear))
            continue;
        size_t size = record.whole.size;
        uint8_t *copy = malloc(size);
        if (!copy)
            break;
        memcpy(copy, record.whole.data, size);
        memmove(record.whole.data, rest.data, rest.size);
        order->waiting.size -= size;
        free(order->given);
        order->given = copy;
        return (struct bytes){copy, size};
    }
    return (struct bytes){0};
}

void record_order_clear(struct record_order *order)
{
    free(order->waiting.data);
    free(order->given);
}
