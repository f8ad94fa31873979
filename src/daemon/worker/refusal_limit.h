/* The rate limit on a server's reports of failed handshakes, which anyone on the internet can
 * cause. All strangers share one limit. Each known client has its own, so that no flood can hide
 * it. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

/* Starts zeroed but for the first two. `peer` is NULL for strangers. */
struct refusal_limit {
    void (*on_suppressed)(void *context, const char *peer, uint64_t count);
    void *context;
    struct refusal_bucket *buckets; /* a hash table; NULL if there is nothing to advance */
};

/* Whether to report this one. Otherwise it is counted. */
MUST_CHECK bool refusal_limit_admit(struct refusal_limit *limit, const char *peer, usec_t now);

/* For a client that has changed: its next refusal is news. */
void refusal_limit_reset(struct refusal_limit *limit, const char *peer);

/* Reports the counts that are due, and forgets callers that have stopped. With NEVER, all. */
void refusal_limit_advance(struct refusal_limit *limit, usec_t now);
