/* The handshake records that an end has sent last, kept so that it can send them again. */
#pragma once

#include "dtlsvpn/dtls/record.h"

struct session;

/* Starts zeroed. */
struct flight {
    struct span records; /* each a header and its content in clear */
    uint64_t next_clear_sequence;
    unsigned sends;
};

struct flight_sink {
    void (*send)(void *context, struct bytes datagram);
    void *context;
    size_t overhead; /* what outer layers will add to each datagram */
};

enum {
    /* Each record fits the narrowest path. They share larger datagrams until those seem lost. */
    FLIGHT_DATAGRAM_NARROW = 512,
    FLIGHT_DATAGRAM_WIDE = 1152,
};

/* Empties the flight for the next one, whose sequence numbers go on from this one's. */
void flight_clear(struct flight *flight);

/* Numbers the records in clear from `sequence` on, unless they are past it. */
static inline void flight_skip_to(struct flight *flight, uint64_t sequence)
{
    flight->next_clear_sequence = MAX(flight->next_clear_sequence, sequence);
}

MUST_CHECK bool flight_add(struct flight *flight, const struct record_header *header,
                           struct bytes content);

/* Sends every record under a new sequence number; those of epoch 1 are encrypted by `session`. */
void flight_send(struct flight *flight, struct session *session, const struct flight_sink *sink);
