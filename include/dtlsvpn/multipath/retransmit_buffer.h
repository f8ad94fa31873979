/* The latest encrypted records that are not known to have arrived, to retransmit on another path.
 *
 * They go out as they were, so the peer's replay window discards any that had arrived after all. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/memory_budget.h"
#include "dtlsvpn/base/time.h"

/* Starts zeroed, but for the budget. It holds memory only while data flows, and grows and shrinks
 * with the data that is under way, as far as the budget allows. */
struct retransmit_buffer {
    struct budget *budget;
    struct retransmit_store *store;
    uint64_t first; /* records are counted as they are added */
    uint64_t end;
    uint64_t waiting; /* the first that is due to be sent; `end` if none is */
    usec_t used_at;
    usec_t fitted_at;
};

/* Whether adding a record would push out one that is waiting to be sent, even after growing. */
bool retransmit_buffer_is_blocked(struct retransmit_buffer *buffer, size_t size);

/* Pushes out the oldest records if need be. If any are waiting, this one waits behind them. Fails
 * without memory for it, and then none is waiting. */
bool retransmit_buffer_add(struct retransmit_buffer *buffer, uint64_t record_id,
                           struct bytes record, usec_t now);

/* Takes in the fields of a `struct ack`. */
void retransmit_buffer_confirm(struct retransmit_buffer *buffer, uint64_t end, uint64_t latest,
                               usec_t now);

/* Drops the records that were added before `before`. Only for a buffer that takes in no acks. */
void retransmit_buffer_forget(struct retransmit_buffer *buffer, usec_t before);

/* Makes all that are left wait to be sent. */
static inline void retransmit_buffer_rewind(struct retransmit_buffer *buffer)
{
    buffer->waiting = buffer->first;
}

static inline bool retransmit_buffer_has_waiting(const struct retransmit_buffer *buffer)
{
    return buffer->waiting < buffer->end;
}

/* The next waiting record, valid until the buffer changes; empty if there is none. */
struct bytes retransmit_buffer_next(struct retransmit_buffer *buffer, usec_t now);

/* Gives back the memory that is of no use. Returns when to call again. */
usec_t retransmit_buffer_advance(struct retransmit_buffer *buffer, usec_t now);

void retransmit_buffer_clear(struct retransmit_buffer *buffer);
