/* Watches the progress of data in both directions. */
#include "dtlsvpn/path/liveness.h"

#include "dtlsvpn/base/timers.h"

void liveness_init(struct liveness *liveness)
{
    *liveness =
        (struct liveness){.unconfirmed_since = NEVER, .arrival_gap = 2 * STEADY_FLOW_GAP_MAX};
}

void liveness_sent(struct liveness *liveness, usec_t now)
{
    liveness->sent_at = now;
    liveness->unconfirmed_since = earlier(liveness->unconfirmed_since, now);
    liveness->packets++;
}

void liveness_arrived(struct liveness *liveness, usec_t now)
{
    usec_t gap = earlier(now - liveness->arrived_at, 4 * STEADY_FLOW_GAP_MAX);
    liveness->arrival_gap = (3 * liveness->arrival_gap + gap) / 4;
    liveness->arrived_at = now;
    liveness->packets++;
    liveness->answers = 0;
}

void liveness_acked(struct liveness *liveness, bool more_in_flight, usec_t now)
{
    liveness->unconfirmed_since = more_in_flight ? now : NEVER;
}

void liveness_heartbeat_answered(struct liveness *liveness, usec_t requested_at, usec_t now)
{
    liveness->alive_at = requested_at;
    liveness->answers++;
    if (liveness->unconfirmed_since <= requested_at)
        liveness->unconfirmed_since = liveness->sent_at > requested_at ? now : NEVER;
}

usec_t liveness_suspect_at(const struct liveness *liveness, usec_t timeout)
{
    usec_t max_wait = ACK_DELAY + timeout;
    usec_t at = NEVER;
    if (liveness->unconfirmed_since != NEVER)
        at = liveness->unconfirmed_since + max_wait;
    if (liveness->arrival_gap < STEADY_FLOW_GAP_MAX && liveness->arrived_at >= liveness->alive_at)
        at = earlier(at, liveness->arrived_at +
                             later(STEADY_FLOW_GAPS_MISSED * liveness->arrival_gap, max_wait));
    return at;
}

bool liveness_wants_sample(const struct liveness *liveness)
{
    return liveness->packets >= RTT_SAMPLE_PACKETS;
}

bool liveness_is_busy(const struct liveness *liveness, usec_t now)
{
    return later(liveness->sent_at, liveness->arrived_at) + HEARTBEAT_BUSY_TIME > now;
}
