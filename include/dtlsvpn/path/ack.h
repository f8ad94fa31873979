/* Acks: what one says, and when the receiver of a number space's packets sends one. */
#pragma once

#include "dtlsvpn/base/time.h"
#include "dtlsvpn/dtls/replay.h"

enum { ACK_RUNS_MAX = 63, ACK_REPEATS = 4 };

/* Arrival times are on the receiver's clock, and wrap. */
struct ack {
    uint32_t space;   /* the end of the CID under which the records came */
    uint64_t largest; /* the highest record with a packet */
    uint32_t largest_arrival;
    uint32_t held;           /* from then until the ack left */
    uint16_t first_distance; /* below `largest`: the earliest record since the previous ack */
    uint32_t first_arrival;
    size_t run_count;
    uint16_t runs[ACK_RUNS_MAX]; /* from `largest` down: arrived, missing, arrived, ... */
};

/* Whether the ack says that this record has arrived. */
bool ack_covers(const struct ack *ack, uint64_t sequence);

/* The same for many records in rising order, in one pass over the runs. */
struct ack_cursor {
    const struct ack *ack;
    size_t run;        /* in which the last record lay, or `run_count` */
    uint64_t distance; /* from `largest` to the highest record of that run */
};

struct ack_cursor ack_cursor_of(const struct ack *ack);
bool ack_cursor_covers(struct ack_cursor *cursor, uint64_t sequence);

/* Starts zeroed. */
struct ack_tracker {
    uint64_t end; /* one past the highest record with a packet */
    usec_t largest_at;
    uint64_t first;
    usec_t first_at;
    unsigned waiting; /* packets since the last ack */
    bool reordered;   /* or there is a new gap */
    usec_t acked_at;
    uint64_t acked_ends[ACK_REPEATS]; /* of the latest acks, the oldest first */
};

/* A record with a packet has arrived. `in_order` means right after the highest of any kind. */
void ack_tracker_add(struct ack_tracker *tracker, uint64_t sequence, bool in_order, usec_t now);

/* When the next ack is due, or NEVER. */
usec_t ack_tracker_due(const struct ack_tracker *tracker, usec_t rtt);

/* Fills in all but the space of an ack that leaves now. `window` is the number space's. */
void ack_tracker_write(struct ack_tracker *tracker, const struct replay_window *window,
                       struct ack *ack, usec_t now);
