/* Keeps a socket's backlog, the bytes that wait for the link below it, down to a few milliseconds,
 * much as Linux's byte queue limits do.
 *
 * What waits there can no longer be reordered or dropped, and delays all that follows. So the limit
 * falls to what the link drains in BACKLOG_TARGET, and doubles whenever it leaves the link idle. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

struct backlog_limit {
    size_t bytes_max;
    size_t backlog; /* at the last sample */
    size_t sent;    /* since then */
    usec_t sampled_at;
    usec_t busy_since;         /* every sample since then has found a backlog */
    int64_t drained;           /* in that time */
    uint64_t bytes_per_second; /* 0 while the link keeps up */
};

void backlog_limit_init(struct backlog_limit *limit);

/* How much may be sent without another sample. A single packet may exceed it, unless it is 0. */
size_t backlog_limit_room(const struct backlog_limit *limit, usec_t now);

static inline void backlog_limit_sent(struct backlog_limit *limit, size_t size)
{
    limit->sent += size;
}

/* Takes a sample of the socket's backlog. Flush the outbox before reading it. */
void backlog_limit_sample(struct backlog_limit *limit, size_t backlog, usec_t now);

/* After a sample that has left no room: when to take the next. */
usec_t backlog_limit_retry_at(const struct backlog_limit *limit);
