/* Refuses replayed records, by accepting each sequence number once. */
#pragma once

#include "dtlsvpn/base/limits.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A ring of bits, after RFC 6479. It starts zeroed, and sees only authentic records. */
struct replay_window {
    uint64_t end; /* one past the highest number so far */
    uint64_t words[REPLAY_WINDOW_SIZE / 64 + 1];
};

/* False for a number that was seen, or that is REPLAY_WINDOW_SIZE or more behind the highest. */
bool replay_window_accept(struct replay_window *window, uint64_t sequence);

/* Takes back the number that was accepted last. */
void replay_window_forget(struct replay_window *window, uint64_t sequence);

/* How many numbers in a row, counting down from just below `end`, were all seen or all not seen.
 * It stops at the window's lower edge. `end` is at most the window's. */
size_t replay_window_run(const struct replay_window *window, uint64_t end, bool seen);
