/* A path's round-trip time, smoothed as in RFC 6298. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stdbool.h>

/* Starts zeroed, which means unknown. */
struct rtt {
    usec_t smoothed;
    usec_t variation;
    usec_t latest;
    usec_t least;        /* in this window of time and the last */
    usec_t recent_least; /* in this one; 0 until it has a sample */
    usec_t recent_since;
};

void rtt_add_sample(struct rtt *rtt, usec_t sample);

/* Begins a new window if this one has lasted so long, so that `least` can rise with a new route. */
void rtt_age(struct rtt *rtt, usec_t window, usec_t now);

/* How long an answer may take before it counts as missing. */
usec_t rtt_timeout(const struct rtt *rtt);

/* Whether the latest sample has waited in a queue. */
bool rtt_shows_queue(const struct rtt *rtt);
