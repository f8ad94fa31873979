/* The intervals between a client's heartbeats, by the state of the path. base/timers.h has the
 * values. */
#include "dtlsvpn/multipath/heartbeat_schedule.h"

#include "dtlsvpn/base/timers.h"

#define EVALUATION_LOSS_MAX 0.1

/* A cold standby gets as few heartbeats as possible. It is on a metered link, or on a link that has
 * a better path. */
static bool is_cold(const struct failover *failover, const struct candidate *candidate)
{
    if (candidate->bonded)
        return false;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        const struct candidate *other = &failover->candidates[i];
        if (other != candidate && other->present &&
            strcmp(other->spec.link, candidate->spec.link) == 0 &&
            (other == failover->active ||
             (other->order < candidate->order &&
              (other->bonded || failover_state(failover, other) == PATH_STANDBY))))
            return true;
    }
    return failover->bonding ? !path_spec_may_bond(&candidate->spec) : candidate->spec.metered;
}

static usec_t idle_interval(const struct heartbeat_schedule *schedule,
                            const struct candidate *candidate)
{
    return is_cold(schedule->failover, candidate)
               ? later(COLD_STANDBY_INTERVAL, schedule->keepalive)
               : schedule->keepalive;
}

static bool gets_heartbeats(const struct failover *failover, const struct candidate *candidate)
{
    return candidate->spec.carrier &&
           (failover->peer == PEER_OURS ||
            (failover->peer == PEER_STANDARD && candidate == failover->active));
}

/* The server calls only on the paths that carry data. On a standby, the client speaks first. */
static bool adapts_to_nat(const struct heartbeat_schedule *schedule,
                          const struct candidate *candidate)
{
    return schedule->nat_probes && (candidate == schedule->failover->active || candidate->bonded) &&
           candidate->spec.flow.transport == TRANSPORT_UDP &&
           schedule->keepalive >= KEEPALIVE_SHORTEST + NAT_SILENCE_UNIT;
}

usec_t heartbeat_schedule_adapt(const struct heartbeat_schedule *schedule,
                                struct candidate *candidate, usec_t now)
{
    struct path *path = &candidate->path;
    return adapts_to_nat(schedule, candidate)
               ? keepalive_advance(&path->keepalive, schedule->keepalive, path_quiet_since(path),
                                   rtt_timeout(&path->rtt), now)
               : 0;
}

usec_t heartbeat_schedule_keepalive(const struct heartbeat_schedule *schedule,
                                    const struct candidate *candidate)
{
    if (!gets_heartbeats(schedule->failover, candidate))
        return 0;
    if (adapts_to_nat(schedule, candidate))
        return candidate->path.keepalive.shortened ?: schedule->keepalive;
    return candidate == schedule->failover->active ? schedule->keepalive
                                                   : idle_interval(schedule, candidate);
}

static usec_t next_keepalive(const struct heartbeat_schedule *schedule,
                             const struct candidate *candidate)
{
    const struct path *path = &candidate->path;
    if (adapts_to_nat(schedule, candidate))
        return keepalive_due_at(&path->keepalive, path->confirmed_at, rtt_timeout(&path->rtt));
    usec_t since = candidate == schedule->failover->active ? path->confirmed_at
                                                           : path->heartbeats.requested_at;
    return since + heartbeat_schedule_keepalive(schedule, candidate);
}

/* TCP only stands in for UDP, so UDP's return is looked for even if nobody is waiting. */
static usec_t longest_while_down(const struct failover *failover, const struct candidate *candidate)
{
    const struct path_spec *spec = &candidate->spec;
    for (const struct candidate *each = failover->candidates;
         each < failover->candidates + PATHS_MAX; each++)
        if (each->spec.flow.transport == TRANSPORT_TCP && spec->flow.transport == TRANSPORT_UDP &&
            spec->rank < each->spec.rank &&
            (each == failover->active ||
             (each->bonded && strcmp(each->spec.link, spec->link) == 0)))
            return DOWN_INTERVAL_MAX_OVER_TCP;
    return NEVER;
}

static usec_t interval_while_down(const struct heartbeat_schedule *schedule,
                                  const struct candidate *candidate, usec_t now)
{
    const struct failover *failover = schedule->failover;
    const struct path *path = &candidate->path;
    usec_t silence = path->heartbeats.requested_at - path->missing_since;
    if (failover->peer != PEER_OURS) /* RFC 6520, 3: the timer doubles */
        return between(STANDARD_HEARTBEAT_FIRST, silence, STANDARD_HEARTBEAT_MAX);

    if (failover->suspect_since > 0 && path->heartbeats.requested_at >= failover->suspect_since) {
        silence = path->heartbeats.requested_at - failover->suspect_since;
        return liveness_is_busy(schedule->liveness, now)
                   ? earlier(silence / DOWN_DIVISOR_FAST, DOWN_INTERVAL_MAX_OUTAGE)
                   : earlier(silence / DOWN_DIVISOR_SLOW, schedule->keepalive);
    }
    bool busy = liveness_is_busy(schedule->liveness, now);
    if (failover->bonding && busy && !is_cold(failover, candidate))
        return candidate->bonded ? EVALUATION_INTERVAL
                                 : between(DOWN_INTERVAL_MIN, silence / DOWN_DIVISOR_FAST,
                                           DOWN_INTERVAL_MAX_PREFERRED);
    if (!failover_is_evaluating(failover, candidate, now))
        return between(DOWN_INTERVAL_MIN, silence / DOWN_DIVISOR_SLOW,
                       idle_interval(schedule, candidate));
    bool eager = busy && !candidate->spec.metered;
    return between(DOWN_INTERVAL_MIN, silence / DOWN_DIVISOR_FAST,
                   eager ? DOWN_INTERVAL_MAX_PREFERRED : idle_interval(schedule, candidate));
}

static usec_t next_while_active(const struct heartbeat_schedule *schedule, const struct path *path)
{
    usec_t timeout = rtt_timeout(&path->rtt);
    usec_t at = liveness_suspect_at(schedule->liveness, timeout);
    if (liveness_wants_sample(schedule->liveness) ||
        (schedule->failover->peer == PEER_OURS && liveness_wants_second_answer(schedule->liveness)))
        at = earlier(at, path->heartbeats.requested_at + CLIENT_RTT_SAMPLE_INTERVAL);
    if (failover_is_announcing(schedule->failover))
        at = earlier(at, path->heartbeats.requested_at + timeout);
    return at;
}

static usec_t interval_while_evaluated(const struct heartbeat_schedule *schedule,
                                       const struct candidate *candidate, usec_t now)
{
    if (failover_lossy_since(schedule->failover, now) != NEVER &&
        candidate->path.streak < FAILBACK_ANSWERS && candidate->path.loss < EVALUATION_LOSS_MAX)
        return EVALUATION_INTERVAL_URGENT;
    bool fresh = candidate->up_since == NEVER || now - candidate->up_since < EVALUATION_TIME;
    return fresh || candidate->path.loss < EVALUATION_LOSS_MAX ? EVALUATION_INTERVAL
                                                               : EVALUATION_INTERVAL_SLOW;
}

/* The connection's traffic says little about any one path of a bond, so each that carries some is
 * asked by itself. */
static usec_t next_while_bonded(const struct candidate *candidate)
{
    const struct path *path = &candidate->path;
    return candidate->bonded && later(path->data_sent_at, path->data_heard_at) > path->confirmed_at
               ? later(path->confirmed_at, path->heartbeats.requested_at) + BOND_HEARTBEAT_INTERVAL
               : NEVER;
}

/* When the active path became suspect, if that calls for a heartbeat on this standby; else 0. On an
 * idle tunnel nobody is waiting, so a lost keep-alive does not wake a metered link. */
static usec_t needed_since(const struct heartbeat_schedule *schedule,
                           const struct candidate *standby, usec_t now)
{
    const struct candidate *active = schedule->failover->active;
    bool can_wait = standby->spec.metered && !liveness_is_busy(schedule->liveness, now) && active &&
                    active->path.misses > 0 && active->path.misses < PATH_MISSES_MAX;
    return can_wait ? 0 : schedule->failover->suspect_since;
}

usec_t heartbeat_schedule_next(const struct heartbeat_schedule *schedule,
                               const struct candidate *candidate, usec_t now)
{
    const struct failover *failover = schedule->failover;
    const struct path *path = &candidate->path;
    bool active = candidate == failover->active;
    if (!gets_heartbeats(failover, candidate))
        return NEVER;

    usec_t requested_at = path->heartbeats.requested_at;
    usec_t changed_at = active ? failover->move.at : needed_since(schedule, candidate, now);
    if (requested_at == 0 || (requested_at < changed_at && failover->peer == PEER_OURS))
        return now;
    /* The timeout of an unmeasured path is long, and data is waiting for this announcement. */
    if (active && failover->peer == PEER_OURS && path->rtt.smoothed == 0 &&
        requested_at == changed_at && failover->move.cause != CAUSE_NONE)
        return earlier(path->answer_due, requested_at + ANNOUNCE_EARLY_REPEAT);
    if (path->answer_due != NEVER)
        return path->answer_due;
    if (path->misses >= PATH_MISSES_MAX)
        return requested_at + earlier(interval_while_down(schedule, candidate, now),
                                      longest_while_down(failover, candidate));
    if (path->misses > 0)
        return now;
    usec_t at = next_while_bonded(candidate);
    if (failover_is_evaluating(failover, candidate, now))
        return earlier(at, requested_at + interval_while_evaluated(schedule, candidate, now));
    at = earlier(at, next_keepalive(schedule, candidate));
    return active ? earlier(at, next_while_active(schedule, path)) : at;
}

bool heartbeat_schedule_wants_mtu(const struct heartbeat_schedule *schedule,
                                  const struct candidate *candidate)
{
    const struct path *path = &candidate->path;
    return schedule->failover->peer == PEER_OURS && candidate->spec.carrier && path->misses == 0 &&
           path->confirmed_at > 0;
}

usec_t heartbeat_schedule_next_train(const struct heartbeat_schedule *schedule,
                                     const struct candidate *candidate,
                                     enum path_direction direction, usec_t now)
{
    const struct failover *failover = schedule->failover;
    bool wanted = !failover->bonding && !candidate->spec.metered && candidate->path.streak > 0 &&
                  failover_is_evaluating(failover, candidate, now) &&
                  link_speed_matters(&failover->active->path, &failover->demand, direction, now);
    return wanted ? candidate->trains[direction].sent_at + CAPACITY_PROBE_INTERVAL : NEVER;
}
