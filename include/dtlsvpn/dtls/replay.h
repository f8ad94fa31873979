/* Refuses replayed records, by accepting each sequence number once. Both kinds of state start
 * zeroed, and see only authentic records. */
#pragma once

#include "dtlsvpn/base/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For data, whose numbers are dense: a ring of bits, after RFC 6479. */
struct replay_window {
    uint64_t end; /* one past the highest number so far */
    uint64_t words[REPLAY_WINDOW_SIZE / 64 + 1];
};

/* False for a number that was seen, or that is REPLAY_WINDOW_SIZE or more behind the highest. */
bool replay_window_accept(struct replay_window *window, uint64_t sequence);

/* Bit i tells whether number `end - 1 - i` was seen. */
uint64_t replay_window_latest(const struct replay_window *window);

/* For control records, whose numbers are sparse: one on a slow path can arrive a hundred thousand
 * data records late. So this remembers the highest few, however far apart they are. */
struct replay_list {
    uint64_t ends[REPLAY_LIST_SIZE]; /* each one past its number; 0 is a free slot */
};

/* False for a number that was seen, or that REPLAY_LIST_SIZE higher ones have overtaken. */
bool replay_list_accept(struct replay_list *list, uint64_t sequence);
