/* Writes the tunnel's events to the log. */
#pragma once

#include "dtlsvpn/tunnel/status.h"

/* The rate limit on failed handshakes of unauthenticated senders. Starts zeroed. */
struct event_log {
    usec_t bucket_empty_at; /* a leaky bucket: each line moves this later */
    uint64_t suppressed;    /* since the last line */
};

/* False if the rate limit has suppressed the event. Subscribers should not get it either. */
bool event_log_write(struct event_log *event_log, const struct event *event, usec_t now);
