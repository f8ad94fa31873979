/* Decides when to leave a path, and for which. heartbeat_schedule.c says when each is tested. */
#include "dtlsvpn/multipath/failover.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>

static bool is_same_link_and_server(const struct path_spec *a, const struct path_spec *b)
{
    return strcmp(a->link, b->link) == 0 && endpoint_equal(&a->flow.remote, &b->flow.remote) &&
           a->flow.transport == b->flow.transport;
}

/* Forgets everything but its counts, and the round-trip time, which remains the best guess. */
static void reset(struct candidate *candidate)
{
    const struct path_spec *spec = &candidate->spec;
    struct rtt rtt = candidate->path.rtt;
    struct path_counts counts = candidate->path.counts;
    path_init(&candidate->path, &spec->flow, (uint16_t)spec->flow.socket, spec->link_mtu);
    candidate->path.verified = true; /* the address is the profile's, not a packet's */
    candidate->path.rtt = rtt;
    candidate->path.counts = counts;
    candidate->path.rtt.least = rtt.latest;
    candidate->up_since = NEVER;
}

static void update(struct candidate *candidate, const struct path_spec *spec, size_t order)
{
    struct path_spec old = candidate->spec;
    candidate->spec = *spec;
    candidate->order = order;
    if (!candidate->present || !flow_equal(&old.flow, &spec->flow) ||
        (spec->carrier && !old.carrier))
        reset(candidate);
    else if (old.link_mtu != spec->link_mtu)
        mtu_search_init(&candidate->path.mtu, &spec->flow, spec->link_mtu);
    candidate->present = true;
}

void failover_set_paths(struct failover *failover, const struct path_spec *specs, size_t count)
{
    bool placed[PATHS_MAX] = {false};
    count = MIN(count, (size_t)PATHS_MAX);
    for (struct candidate *each = failover->candidates; each < failover->candidates + PATHS_MAX;
         each++) {
        size_t i = 0;
        while (i < count &&
               (placed[i] || !each->present || !is_same_link_and_server(&each->spec, &specs[i])))
            i++;
        if (i < count) {
            placed[i] = true;
            update(each, &specs[i], i);
        } else {
            *each = (struct candidate){0};
        }
    }
    if (failover->active && !failover->active->present)
        failover->active = NULL;

    struct candidate *vacant = failover->candidates;
    for (size_t i = 0; i < count; i++) {
        while (!placed[i] && vacant->present)
            vacant++;
        if (!placed[i])
            update(vacant, &specs[i], i);
    }
}

struct candidate *failover_find(struct failover *failover, uint32_t id)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (failover->candidates[i].present && failover->candidates[i].path.id == id)
            return &failover->candidates[i];
    return NULL;
}

static void mark_down(struct candidate *left, enum cause cause, usec_t now)
{
    bool soon = left->returned_at > 0 && now - left->returned_at < FLAP_TIME;
    left->flaps = MAX(soon ? left->flaps + 1 : 0, cause == CAUSE_LOSS ? FLAPS_FOR_LOSS : 0U);
    left->up_since = NEVER;
    left->path.streak = 0;
}

static bool move_to(struct failover *failover, struct candidate *to, enum cause cause,
                    usec_t detection_start, usec_t now)
{
    assert(to->present);
    if (to != failover->active) {
        if (failover->active && cause != CAUSE_BETTER_PATH)
            mark_down(failover->active, cause, now);
        to->returned_at = cause == CAUSE_BETTER_PATH ? now : 0;
        for (size_t i = 0; i < PATH_DIRECTIONS; i++)
            to->path.quality[i].slow_since = to->path.quality[i].lossy_since = 0;
    }

    struct move move = {.cause = cause,
                        .forced = cause != CAUSE_BETTER_PATH || failover->suspect_since > 0,
                        .from = failover->in_use,
                        .at = now,
                        .detection = now - detection_start};
    /* Moves that the server has not confirmed add up to one handover. */
    const struct move *last = &failover->move;
    if (failover_is_announcing(failover) && last->cause != CAUSE_NONE)
        move = (struct move){.cause = last->cause,
                             .forced = true,
                             .from = last->from,
                             .at = now,
                             .detection = last->detection + now - last->at};
    move.within_bond = to->bonded && to != failover->active && cause != CAUSE_BETTER_PATH;
    failover->move = move;
    failover->active = to;
    failover->in_use = to->spec;
    demand_restart(&failover->demand, &to->path, now);
    failover->switches++;
    failover->failed = false;
    if (to->bonded && cause == CAUSE_NO_ANSWER)
        failover->suspect_since = 0;
    return true;
}

void failover_start(struct failover *failover, struct candidate *candidate, enum peer_kind peer,
                    usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (failover->candidates[i].present)
            reset(&failover->candidates[i]);
    path_confirm(&candidate->path, now);
    failover->peer = peer;
    failover->active = NULL;
    failover->suspect_since = 0;
    failover->move.confirmed = true;
    move_to(failover, candidate, CAUSE_NONE, now, now);
}

bool failover_is_announcing(const struct failover *failover)
{
    return failover->peer != PEER_NO_HEARTBEATS && !failover->move.confirmed;
}

bool failover_confirm(struct failover *failover, const struct heartbeat_payload *echo)
{
    if (!failover->active || !failover_is_announcing(failover) || !echo->active ||
        echo->switches != failover->switches)
        return false;
    failover->move.confirmed = true;
    /* The first announcement was lost, and perhaps all that was retransmitted behind it. */
    if (failover->move.forced && failover->move.cause != CAUSE_NONE &&
        echo->stamp != (uint32_t)failover->move.at)
        failover->failed = true;
    return true;
}

static bool is_usable(const struct candidate *candidate)
{
    return candidate && candidate->present && candidate->spec.carrier;
}

static bool has_bondable_standby(const struct failover *failover)
{
    for (const struct candidate *each = failover->candidates;
         each < failover->candidates + PATHS_MAX; each++)
        if (each != failover->active && is_usable(each) && path_spec_may_bond(&each->spec) &&
            path_standby_state(&each->path) == PATH_STANDBY)
            return true;
    return false;
}

static usec_t lossy_since(const struct path *path, usec_t now)
{
    return earlier(quality_lossy_since(&path->quality[PATH_OUTBOUND], now),
                   quality_lossy_since(&path->quality[PATH_INBOUND], now));
}

/* Loss behind a queue is congestion, which another link would not cure. */
usec_t failover_lossy_since(const struct failover *failover, usec_t now)
{
    const struct candidate *active = failover->active;
    return active && !rtt_shows_queue(&active->path.rtt) ? lossy_since(&active->path, now) : NEVER;
}

static bool is_other_link(const struct failover *failover, const struct candidate *candidate)
{
    return strcmp(candidate->spec.link, failover->active->spec.link) != 0;
}

/* A metered link is presumed to be faster until it has been tried, since probes would cost money.
 */
static bool is_faster(const struct failover *failover, const struct candidate *candidate,
                      usec_t now)
{
    bool metered = candidate->spec.metered;
    enum speed_verdict verdict =
        link_compare_speed(&failover->active->path, &candidate->path, metered, now);
    return !failover->bonding && link_slow_since(&failover->active->path, now) != NEVER &&
           is_other_link(failover, candidate) &&
           (verdict == SPEED_BETTER || (metered && verdict == SPEED_UNKNOWN));
}

static bool is_wanted_when_steady(const struct failover *failover,
                                  const struct candidate *candidate, usec_t now)
{
    if (!is_other_link(failover, candidate))
        return candidate->spec.rank < failover->active->spec.rank; /* UDP instead of TCP */
    if (failover->bonding) /* the scheduler makes up for any other shortcoming */
        return path_spec_may_bond(&candidate->spec) && !path_spec_may_bond(&failover->active->spec);
    return candidate->spec.rank < failover->active->spec.rank ||
           failover_lossy_since(failover, now) != NEVER;
}

static bool is_too_slow(const struct failover *failover, const struct candidate *candidate,
                        usec_t now)
{
    return is_other_link(failover, candidate) &&
           link_is_too_slow_for(&candidate->path, &failover->active->path, &failover->demand, now);
}

bool failover_is_evaluating(const struct failover *failover, const struct candidate *candidate,
                            usec_t now)
{
    const struct candidate *active = failover->active;
    if (!active || candidate == active || !is_usable(candidate))
        return false;
    if (failover->bonding)
        return is_wanted_when_steady(failover, candidate, now);
    if (candidate->spec.metered)
        return is_faster(failover, candidate, now) ||
               (is_wanted_when_steady(failover, candidate, now) &&
                !is_too_slow(failover, candidate, now));
    return is_wanted_when_steady(failover, candidate, now) ||
           (link_slow_since(&active->path, now) != NEVER && is_other_link(failover, candidate));
}

/* What a path must have shown to be moved to. */
enum requirement {
    REQUIRE_UNTRIED,
    REQUIRE_STANDBY,
    REQUIRE_FRESH_ANSWER,
    REQUIRE_STEADY,
    REQUIRE_FASTER
};

static bool meets(const struct failover *failover, const struct candidate *candidate,
                  enum requirement requirement, usec_t now)
{
    const struct path *path = &candidate->path;
    switch (requirement) {
    case REQUIRE_UNTRIED:
        return path_standby_state(path) == PATH_PROBING;
    case REQUIRE_STANDBY:
        return path_standby_state(path) == PATH_STANDBY;
    case REQUIRE_FRESH_ANSWER:
        return path->misses == 0 && path->confirmed_at >= failover->suspect_since;
    case REQUIRE_STEADY:
        return path->streak >= FAILBACK_ANSWERS &&
               now - path->confirmed_at < FAILBACK_ANSWER_AGE_MAX &&
               now - candidate->up_since >=
                   backoff(HOLD_DOWN_FIRST, candidate->flaps, HOLD_DOWN_MAX) &&
               is_wanted_when_steady(failover, candidate, now) &&
               (failover->bonding || !is_too_slow(failover, candidate, now));
    case REQUIRE_FASTER:
        return path->misses == 0 && path->confirmed_at > 0 &&
               now - path->confirmed_at < FAILBACK_ANSWER_AGE_MAX &&
               is_faster(failover, candidate, now);
    }
    return false;
}

static struct candidate *best_candidate(struct failover *failover, enum requirement requirement,
                                        usec_t now)
{
    bool spare_metered = failover->bonding && has_bondable_standby(failover);
    struct candidate *found = NULL;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &failover->candidates[i];
        if (each != failover->active && is_usable(each) && (!found || each->order < found->order) &&
            (!spare_metered || path_spec_may_bond(&each->spec)) &&
            meets(failover, each, requirement, now))
            found = each;
    }
    return found;
}

static void track_uptimes(struct failover *failover, usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &failover->candidates[i];
        bool up = is_usable(each) && path_standby_state(&each->path) == PATH_STANDBY;
        each->up_since = up ? earlier(each->up_since, now) : NEVER;
    }
}

static void age_round_trips(struct failover *failover, usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &failover->candidates[i];
        bool lossy = each == failover->active && lossy_since(&each->path, now) != NEVER;
        if (each->present)
            rtt_age(&each->path.rtt, lossy ? MIN_RTT_WINDOW_LOSSY : MIN_RTT_WINDOW, now);
    }
}

static void mark_suspect(struct failover *failover, usec_t since)
{
    if (failover->suspect_since > 0)
        return;
    failover->suspect_since = since;
    /* On an idle tunnel the last record says nothing about when the path failed. */
    if (failover->last_heard_at > since ||
        since - failover->last_heard_at > FAILOVER_DETECTION_LOOKBACK)
        failover->last_heard_at = since;
}

static bool has_failed(const struct failover *failover, const struct path *path, usec_t now)
{
    /* Other paths carry the data, so the tunnel must not seem to have stalled. */
    if (failover->bonding && path->misses > 0 &&
        now - path->missing_since >= FAILOVER_ONE_WAY_TIMEOUT && has_bondable_standby(failover))
        return true;
    if (path->misses > 0 &&
        now - later(path->missing_since, path->heard_at) >= FAILOVER_SILENCE_MAX)
        return true;
    /* Answers may wait behind data that still comes, or behind a segment that TCP has lost. */
    bool may_be_late = path->heard_at + 2 * rtt_timeout(&path->rtt) > now || path_is_tcp(path);
    return path->misses >= PATH_MISSES_MAX &&
           (!may_be_late || now - path->missing_since >= FAILOVER_ONE_WAY_TIMEOUT);
}

/* The active path's link, carrier or address is gone, so there is no timeout to wait for. */
static bool replace_lost(struct failover *failover, usec_t now)
{
    mark_suspect(failover, now);
    failover->failed = true;
    if (is_usable(failover->active))
        return move_to(failover, failover->active, CAUSE_NEW_ADDRESS, failover->last_heard_at, now);
    struct candidate *fallback = best_candidate(failover, REQUIRE_STANDBY, now);
    if (!fallback)
        fallback = best_candidate(failover, REQUIRE_UNTRIED, now);
    enum cause cause = failover->active                                   ? CAUSE_NO_CARRIER
                       : failover->in_use.flow.transport == TRANSPORT_TCP ? CAUSE_TCP_CLOSED
                                                                          : CAUSE_LINK_GONE;
    return fallback && move_to(failover, fallback, cause, failover->last_heard_at, now);
}

bool failover_decide(struct failover *failover, usec_t now)
{
    assert(!failover->active || failover->active->present);
    track_uptimes(failover, now);
    age_round_trips(failover, now);
    struct candidate *active = failover->active;
    if (!is_usable(active) || !flow_equal(&active->spec.flow, &failover->in_use.flow))
        return replace_lost(failover, now);

    const struct path *path = &active->path;
    demand_update(&failover->demand, &active->path, now);
    if (failover->suspect_since == 0)
        failover->last_heard_at = path->heard_at;
    if (path->misses > 0)
        mark_suspect(failover, path->missing_since);
    else if (path->confirmed_at >= failover->suspect_since || failover->peer == PEER_NO_HEARTBEATS)
        failover->suspect_since = 0;

    if (has_failed(failover, path, now)) {
        failover->failed = true;
        struct candidate *fallback = best_candidate(failover, REQUIRE_FRESH_ANSWER, now);
        return fallback &&
               move_to(failover, fallback, CAUSE_NO_ANSWER, failover->last_heard_at, now);
    }
    if (failover->failed && failover->suspect_since == 0)
        return move_to(failover, active, CAUSE_NONE, now, now);

    struct candidate *better = best_candidate(failover, REQUIRE_STEADY, now);
    if (better && better->spec.rank >= active->spec.rank && !failover->bonding)
        return move_to(failover, better, CAUSE_LOSS, failover_lossy_since(failover, now), now);
    if (better)
        return move_to(failover, better, CAUSE_BETTER_PATH, now, now);
    struct candidate *faster = best_candidate(failover, REQUIRE_FASTER, now);
    return faster && move_to(failover, faster, CAUSE_TOO_SLOW, link_slow_since(path, now), now);
}

enum path_state failover_state(const struct failover *failover, const struct candidate *candidate)
{
    if (!candidate->spec.carrier)
        return PATH_DOWN;
    enum path_state state = path_standby_state(&candidate->path);
    if (failover->bonding)
        return candidate->bonded && (state != PATH_DOWN || candidate != failover->active)
                   ? PATH_ACTIVE
                   : state;
    return candidate == failover->active && state != PATH_DOWN ? PATH_ACTIVE : state;
}

const char *cause_name(enum cause cause)
{
    static const char *const names[] = {
        [CAUSE_NONE] = "none",
        [CAUSE_NO_ANSWER] = "no_answer",
        [CAUSE_NO_CARRIER] = "no_carrier",
        [CAUSE_LINK_GONE] = "link_gone",
        [CAUSE_TCP_CLOSED] = "tcp_closed",
        [CAUSE_NEW_ADDRESS] = "new_address",
        [CAUSE_LOSS] = "loss",
        [CAUSE_TOO_SLOW] = "too_slow",
        [CAUSE_BETTER_PATH] = "better_path",
        [CAUSE_CLIENT_CHOICE] = "client_choice",
    };
    return names[cause];
}
