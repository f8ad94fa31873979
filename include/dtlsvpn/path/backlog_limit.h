/* Keeps a socket's backlog, the bytes that wait for the link below it, down to a few milliseconds.
 *
 * Whatever waits there is out of our hands, and holds up all that follows. So the limit falls to
 * what the link drains in that time, and doubles whenever the link runs dry for it. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

struct throttle {
    size_t limit;
    size_t backlog; /* at the last look */
    size_t sent;    /* since then */
    usec_t looked_at;
    usec_t busy_since;         /* every look since then has found a backlog */
    int64_t drained;           /* in that time */
    uint64_t bytes_per_second; /* 0 while the link keeps up */
};

void throttle_init(struct throttle *throttle);

/* How much may be sent without another look. A single packet may exceed it, unless it is 0. */
size_t throttle_room(const struct throttle *throttle, usec_t now);

static inline void throttle_sent(struct throttle *throttle, size_t size)
{
    throttle->sent += size;
}

/* Takes in the socket's backlog, with all that was sent handed to it. */
void throttle_look(struct throttle *throttle, size_t backlog, usec_t now);

/* After a look that has left no room: when to look again. */
usec_t throttle_retry_at(const struct throttle *throttle);
