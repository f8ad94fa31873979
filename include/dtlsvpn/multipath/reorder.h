/* Drops duplicates, and gives each flow's packets back their order.
 *
 * A packet names the previous one of its flow, and is held until that has been delivered. So the
 * receiver needs no state for flows, and one flow's loss never delays another. */
#pragma once

#include "dtlsvpn/multipath/packet_number.h"

/* A packet that waits, or the place of a missing one that others wait for. */
struct held_packet {
    uint64_t id;
    struct held_packet *successor; /* the packet that waits for this one */
    struct held_packet *in_bucket;
    struct held_packet *next; /* among the missing, or among the released */
    struct held_packet *prev;
    usec_t deadline; /* of a missing one, else 0 */
    uint16_t size;
    uint8_t ecn;
    uint8_t data[];
};

/* Ids are extended to 64 bits here. It holds memory only while some are missing. */
struct reorder {
    struct buffer_account memory;
    uint64_t complete; /* all ids below it have arrived, or are too old */
    uint64_t end;      /* one past the highest */
    usec_t used_at;
    struct reorder_window *window;
    struct held_packet *missing; /* by their deadlines */
    struct held_packet *released;
};

enum reorder_verdict { REORDER_DELIVER, REORDER_HELD, REORDER_DUPLICATE };

void reorder_init(struct reorder *reorder, struct buffer_pool *pool, uint32_t first_id);

/* Returns how many packets it has discarded. */
size_t reorder_clear(struct reorder *reorder);

/* Takes in a packet, and copies it if it must wait, which it does for `max_wait` at most. Without
 * memory it does not wait. */
enum reorder_verdict reorder_add(struct reorder *reorder, struct packet_number number,
                                 struct bytes packet, uint8_t ecn, usec_t max_wait, usec_t now);

/* Gives up on overdue packets, and frees what is idle. Returns when to call again. */
usec_t reorder_advance(struct reorder *reorder, usec_t now);

/* Both of the above add to `released`, whose packets are then to be delivered. This frees them. */
void reorder_free_released(struct reorder *reorder);
