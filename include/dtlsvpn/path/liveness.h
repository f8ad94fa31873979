/* Says when the path that carries the data becomes suspect: its packets are not acknowledged, or a
 * steady flow from the peer has stopped. Heartbeats then settle it. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stdbool.h>

struct liveness {
    usec_t sent_at;
    usec_t unconfirmed_since; /* or the last progress, if that is later; NEVER with nothing out */

    usec_t arrived_at;
    usec_t arrival_gap; /* the usual time between arrivals */

    unsigned packets; /* in both directions, since the last heartbeat */
    usec_t alive_at;  /* a heartbeat has shown that the path worked at this time */
    unsigned answers; /* to heartbeats, since the last arrival or move */
};

void liveness_init(struct liveness *liveness);

void liveness_sent(struct liveness *liveness, usec_t now);
void liveness_arrived(struct liveness *liveness, usec_t now);
/* An ack has shown progress. */
void liveness_acked(struct liveness *liveness, bool more_in_flight, usec_t now);

/* A heartbeat that was sent at `requested_at` has been answered. */
void liveness_heartbeat_answered(struct liveness *liveness, usec_t requested_at, usec_t now);

/* `timeout` is the path's. */
usec_t liveness_suspect_at(const struct liveness *liveness, usec_t timeout);

/* Whether so many packets have passed since the last heartbeat that the RTT may have changed. */
bool liveness_wants_sample(const struct liveness *liveness);

/* Whether exactly one heartbeat has been answered since data last arrived. That proves too little:
 * a server answers one heartbeat even at an address to which it sends no data, but not two. */
static inline bool liveness_wants_second_answer(const struct liveness *liveness)
{
    return liveness->answers == 1;
}

/* Whether packets have passed so lately that an application is presumably waiting. */
bool liveness_is_busy(const struct liveness *liveness, usec_t now);
