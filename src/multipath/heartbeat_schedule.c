/* The spacing of heartbeats. A path that stays silent is asked after a fraction of its silence, so
 * the delay in noticing its return is small beside the outage itself. */
#include "dtlsvpn/multipath/heartbeat_schedule.h"

#include "dtlsvpn/base/timers.h"

#define EVALUATION_LOSS_MAX 0.1

/* Left alone as far as possible: a metered link, or a second way over a link that has one. */
static bool is_cold(const struct failover *failover, const struct candidate *candidate)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        const struct candidate *other = &failover->candidates[i];
        if (other != candidate && other->present &&
            strcmp(other->offer.link, candidate->offer.link) == 0 &&
            (other == failover->active ||
             (other->order < candidate->order && failover_state(failover, other) == PATH_STANDBY)))
            return true;
    }
    return candidate->offer.metered;
}

static bool is_busy(const struct heartbeat_schedule *plan, usec_t now)
{
    return later(plan->acks->sent_at, plan->acks->arrived_at) + HEARTBEAT_BUSY_TIME > now;
}

static usec_t resting_interval(const struct heartbeat_schedule *plan,
                               const struct candidate *candidate)
{
    return is_cold(plan->failover, candidate) ? later(COLD_STANDBY_INTERVAL, plan->keepalive)
                                              : plan->keepalive;
}

static usec_t spacing_while_down(const struct heartbeat_schedule *plan,
                                 const struct candidate *candidate, usec_t now)
{
    const struct failover *failover = plan->failover;
    const struct path *path = &candidate->path;
    usec_t silence = path->liveness.asked_at - path->missing_since;
    if (failover->peer != PEER_OURS) /* RFC 6520, 3: the timer doubles */
        return between(STANDARD_HEARTBEAT_FIRST, silence, STANDARD_HEARTBEAT_MAX);

    if (failover->trouble_since > 0 && path->liveness.asked_at >= failover->trouble_since) {
        silence = path->liveness.asked_at - failover->trouble_since;
        return is_busy(plan, now) ? earlier(silence / DOWN_DIVISOR_FAST, DOWN_INTERVAL_MAX_OUTAGE)
                                  : earlier(silence / DOWN_DIVISOR_SLOW, plan->keepalive);
    }
    if (!failover_is_evaluating(failover, candidate, plan->acks))
        return between(DOWN_INTERVAL_MIN, silence / DOWN_DIVISOR_SLOW,
                       resting_interval(plan, candidate));
    bool eager = is_busy(plan, now) && !candidate->offer.metered;
    return between(DOWN_INTERVAL_MIN, silence / DOWN_DIVISOR_FAST,
                   eager ? DOWN_INTERVAL_MAX_PREFERRED : resting_interval(plan, candidate));
}

static usec_t next_while_active(const struct heartbeat_schedule *plan, const struct path *path)
{
    usec_t timeout = rtt_timeout(&path->rtt);
    usec_t at = earlier(path->proved_at + plan->keepalive, acks_suspect_at(plan->acks, timeout));
    if (acks_wants_sample(plan->acks) ||
        (plan->failover->peer == PEER_OURS && acks_wants_second_answer(plan->acks)))
        at = earlier(at, path->liveness.asked_at + CLIENT_RTT_SAMPLE_INTERVAL);
    if (failover_is_announcing(plan->failover))
        at = earlier(at, path->liveness.asked_at + timeout);
    return at;
}

static usec_t spacing_while_standby(const struct heartbeat_schedule *plan,
                                    const struct candidate *candidate, usec_t now)
{
    if (!failover_is_evaluating(plan->failover, candidate, plan->acks))
        return resting_interval(plan, candidate);
    if (acks_lossy_since(plan->acks) != NEVER && candidate->path.streak < FAILBACK_ANSWERS &&
        candidate->path.loss < EVALUATION_LOSS_MAX)
        return EVALUATION_INTERVAL_URGENT;
    bool fresh = candidate->up_since == NEVER || now - candidate->up_since < EVALUATION_TIME;
    return fresh || candidate->path.loss < EVALUATION_LOSS_MAX ? EVALUATION_INTERVAL
                                                               : EVALUATION_INTERVAL_SLOW;
}

/* When the active path's trouble began, if a standby is to be asked about it; else 0. On an idle
 * tunnel nobody is waiting, so a lost keep-alive does not wake a metered link. */
static usec_t alarmed_at(const struct heartbeat_schedule *plan, const struct candidate *standby,
                         usec_t now)
{
    const struct candidate *active = plan->failover->active;
    bool can_wait = standby->offer.metered && !is_busy(plan, now) && active &&
                    active->path.misses > 0 && active->path.misses < PATH_MISSES_MAX;
    return can_wait ? 0 : plan->failover->trouble_since;
}

usec_t heartbeat_schedule_next(const struct heartbeat_schedule *plan,
                               const struct candidate *candidate, usec_t now)
{
    const struct failover *failover = plan->failover;
    const struct path *path = &candidate->path;
    bool active = candidate == failover->active;
    if (!candidate->offer.carrier || failover->peer == PEER_MUTE ||
        (failover->peer == PEER_STANDARD && !active))
        return NEVER;

    usec_t asked_at = path->liveness.asked_at;
    usec_t news_at = active ? failover->move.at : alarmed_at(plan, candidate, now);
    if (asked_at == 0 || (asked_at < news_at && failover->peer == PEER_OURS))
        return now;
    /* The timeout of an unmeasured path is long, and data is waiting for this announcement. */
    if (active && failover->peer == PEER_OURS && path->rtt.smoothed == 0 && asked_at == news_at &&
        failover->move.cause != CAUSE_NONE)
        return earlier(path->answer_due, asked_at + ANNOUNCE_EARLY_REPEAT);
    if (path->answer_due != NEVER)
        return path->answer_due;
    if (path->misses >= PATH_MISSES_MAX)
        return asked_at + spacing_while_down(plan, candidate, now);
    if (path->misses > 0)
        return now;
    return active ? next_while_active(plan, path)
                  : asked_at + spacing_while_standby(plan, candidate, now);
}

bool heartbeat_schedule_wants_mtu(const struct heartbeat_schedule *plan,
                                  const struct candidate *candidate)
{
    const struct path *path = &candidate->path;
    return plan->failover->peer == PEER_OURS && candidate->offer.carrier && path->misses == 0 &&
           path->proved_at > 0;
}
