/* The four bytes before each packet that let the receiver drop duplicates and restore each flow's
 * order: doc/protocol.md. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/path/kept_packet.h"

enum {
    PACKET_ID_BITS = 20,
    PACKET_DISTANCE_BITS = 11,
    PACKET_ID_MASK = (1 << PACKET_ID_BITS) - 1,
    PACKET_DISTANCE_MAX = (1 << PACKET_DISTANCE_BITS) - 1,
};

struct packet_number {
    uint32_t id;
    uint16_t distance; /* back to the previous packet of its flow; 0 if it need not wait */
};

/* By the first byte of application data. */
static inline bool is_numbered_packet(uint8_t first_byte)
{
    return first_byte >= 0x80;
}

static inline struct packet_number packet_number_read(struct reader *reader)
{
    uint32_t bits = read_u32(reader);
    return (struct packet_number){bits >> PACKET_DISTANCE_BITS & PACKET_ID_MASK,
                                  (uint16_t)(bits & PACKET_DISTANCE_MAX)};
}

static inline void packet_number_write(struct writer *writer, struct packet_number number)
{
    uint32_t marked_id = UINT32_C(1) << PACKET_ID_BITS | (number.id & PACKET_ID_MASK);
    write_number(writer, marked_id << PACKET_DISTANCE_BITS | number.distance, PACKET_NUMBER_SIZE);
}
