/* Puts a handshake's records in order. GnuTLS drops much of what comes early, so that a flight
 * which is reordered, or which loses a different part each time, would never get through. */
#pragma once

#include "dtlsvpn/dtls/record.h"

/* Starts zeroed, but for `next_message`. */
struct record_order {
    struct span waiting; /* whole records; in clear, each has one fragment of a message */
    uint8_t *given;
    uint16_t next_message;
    uint32_t next_offset;
    uint8_t last_type; /* of the last message that is complete */
    bool cipher_has_changed;
};

/* Keeps a copy of what may be of use. Fails without memory. */
MUST_CHECK bool record_order_add(struct record_order *order, struct bytes record);

/* The record that is due, or an empty view; valid until the next call. A
 * ChangeCipherSpec is due behind a message of type `last_in_clear`. */
struct bytes record_order_next(struct record_order *order, uint8_t last_in_clear);

void record_order_clear(struct record_order *order);
