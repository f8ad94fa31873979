/* An inner packet, from the moment that it is queued until a record with it is acknowledged. */
#pragma once

#include "dtlsvpn/base/buffer_pool.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/time.h"

#include <string.h>

/* What a packet waits for at the receiver. */
enum packet_order {
    ORDER_NEVER,
    ORDER_ALWAYS,
    ORDER_UNLESS_SPARSE, /* bulk transfers suffer from reordering, and calls from waiting */
    /* Likewise, but on one path never: SCTP's streams are not to wait for each other's losses. */
    ORDER_IF_BONDED,
};

struct sent_record {
    uint32_t space;
    uint64_t end; /* one past its number; 0 for none */
};

struct kept_packet {
    struct kept_packet *next; /* in the one list that holds it */
    usec_t queued_at;
    uint32_t flow_hash;
    uint16_t size; /* of the IP packet */
    uint8_t order; /* an enum packet_order */
    uint8_t losses;
    bool is_numbered;
    bool is_real_time; /* by its DSCP */
    bool is_spare;     /* it is under way on another path too, so this one is not sent again */
    bool goes_alone;   /* not in a GSO batch */
    struct sent_record probed; /* its first transmission that was repeated without being lost */

    /* Of its latest transmission */
    enum __attribute__((packed)) { BATCH_NONE, BATCH_WITHIN_MTU, BATCH_BEYOND_MTU } batch;
    uint16_t wire_size; /* with all outer headers, and of all its fragments */
    uint16_t largest_datagram;
    uint32_t space;
    uint64_t sequence;
    uint64_t serial; /* counts the transmissions on its path */
    usec_t sent_at;
    uint32_t in_flight; /* the bytes on its path just then */

    /* Its number, the IP packet, and a byte for the record's type. So it is encrypted from here. */
    uint8_t content[];
};

static inline size_t kept_packet_footprint(size_t size)
{
    return offsetof(struct kept_packet, content) + PACKET_NUMBER_SIZE + size + 1;
}

static inline uint8_t *kept_packet_ip(struct kept_packet *packet)
{
    return packet->content + PACKET_NUMBER_SIZE;
}

/* NULL without memory. */
static inline struct kept_packet *kept_packet_clone(struct buffer_account *account,
                                                    const struct kept_packet *packet)
{
    struct kept_packet *clone = buffer_get(account, kept_packet_footprint(packet->size));
    return clone ? memcpy(clone, packet, kept_packet_footprint(packet->size)) : NULL;
}

static inline void kept_packet_free(struct buffer_account *account, struct kept_packet *packet)
{
    buffer_put(account, packet, kept_packet_footprint(packet->size));
}

/* First in, first out. Starts zeroed. */
struct packet_list {
    struct kept_packet *first;
    struct kept_packet *last;
};

static inline void packet_list_append(struct packet_list *list, struct kept_packet *packet)
{
    packet->next = NULL;
    *(list->first ? &list->last->next : &list->first) = packet;
    list->last = packet;
}

/* Removes the packet after `previous`, or with NULL the first. Gives NULL if there is none. */
static inline struct kept_packet *packet_list_remove(struct packet_list *list,
                                                     struct kept_packet *previous)
{
    struct kept_packet **link = previous ? &previous->next : &list->first;
    struct kept_packet *packet = *link;
    if (packet)
        *link = packet->next;
    if (packet && packet == list->last)
        list->last = previous;
    return packet;
}
