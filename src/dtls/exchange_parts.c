/* A part is its index, the number of parts, and its share of the message. One that is short counts
 * as ending in zeros. */
#include "dtlsvpn/dtls/exchange_parts.h"

#include "dtlsvpn/base/cursor.h"

#include <stdlib.h>

bool exchange_parts_send(struct flight *flight, struct bytes message)
{
    struct record_header header = {CONTENT_DATA, RECORD_VERSION, .epoch = EPOCH_HANDSHAKE};
    struct reader reader = reader_of(message);
    size_t count = howmany(message.size, EXCHANGE_PART_SIZE);
    bool done = count <= EXCHANGE_PARTS_MAX;
    for (size_t i = 0; done && i < count; i++) {
        uint8_t part[2 + EXCHANGE_PART_SIZE] = {(uint8_t)i, (uint8_t)count};
        size_t size = MIN(reader.left, (size_t)EXCHANGE_PART_SIZE);
        read_copy(&reader, part + 2, size);
        done = flight_add(flight, &header, (struct bytes){part, 2 + size});
    }
    return done;
}

bool exchange_parts_receive(struct exchange_parts *parts, struct bytes content)
{
    struct reader reader = reader_of(content);
    size_t index = read_u8(&reader), count = read_u8(&reader);
    if (reader.failed || index >= count || count > EXCHANGE_PARTS_MAX ||
        reader.left > EXCHANGE_PART_SIZE)
        return false;
    size_t size = count * EXCHANGE_PART_SIZE;
    if (!parts->message.data) {
        parts->message = (struct span){calloc(1, size), size};
        parts->missing = UINT64_MAX >> (EXCHANGE_PARTS_MAX - count);
    }
    if (!parts->message.data || parts->message.size != size)
        return false;
    uint64_t bit = UINT64_C(1) << index;
    if (parts->missing & bit)
        memcpy(parts->message.data + index * EXCHANGE_PART_SIZE, reader.next, reader.left);
    parts->missing &= ~bit;
    return true;
}
