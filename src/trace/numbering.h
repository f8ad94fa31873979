/* Follows the numbers of records and of packets: which are new, repeated, late or missing. */
#pragma once

#include "limits.h"

#include "dtlsvpn/dtls/replay.h"

/* Of one sender in one number space. Starts zeroed. */
struct record_numbers {
    struct replay_window window;
    uint64_t stragglers[STRAGGLERS_MAX]; /* the latest from below the window, each plus 1 */
    size_t straggler_count;
    uint64_t lowest;
    uint64_t count;
};

/* False for a number that was seen before. */
bool record_numbers_add(struct record_numbers *numbers, uint64_t sequence);

/* How many between the lowest and the highest were not seen. */
uint64_t record_numbers_missing(const struct record_numbers *numbers);

/* The ids of one sender's numbered packets. Starts zeroed. */
struct packet_history {
    uint64_t highest; /* counted on across wraps; 0 before the first */
    struct replay_window windows[PACKET_IDS_KEPT / REPLAY_WINDOW_SIZE]; /* take the ids in turn */
};

/* False for an id that was seen before, or that its receiver would drop as too old. */
bool packet_history_add(struct packet_history *history, uint32_t id);

/* A hello has said where the ids go on. If that is not ahead, they have begun anew. */
void packet_history_expect(struct packet_history *history, uint32_t next_id);
