/* Cuts a message of the key exchange into records that fit any path, and puts it together again. */
#pragma once

#include "dtlsvpn/dtls/flight.h"

enum { EXCHANGE_PART_SIZE = 400, EXCHANGE_PARTS_MAX = 64 };
enum { EXCHANGE_MESSAGE_MAX = EXCHANGE_PARTS_MAX * EXCHANGE_PART_SIZE };

MUST_CHECK bool exchange_parts_send(struct flight *flight, struct bytes message);

/* Starts zeroed. Free `message`. */
struct exchange_parts {
    struct span message;
    uint64_t missing; /* a bit for each part */
};

/* Takes the content of a record. False if it is malformed, or without memory. */
MUST_CHECK bool exchange_parts_receive(struct exchange_parts *parts, struct bytes content);

static inline bool exchange_parts_are_whole(const struct exchange_parts *parts)
{
    return parts->message.data && parts->missing == 0;
}
