/* Decides when to leave a path, and for which. heartbeat_schedule.c says when to gather
 * evidence. */
#include "dtlsvpn/multipath/failover.h"

#include "dtlsvpn/base/timers.h"

static bool is_same_way(const struct offer *a, const struct offer *b)
{
    return strcmp(a->link, b->link) == 0 && endpoint_equal(&a->flow.remote, &b->flow.remote);
}

/* Forgets everything but the round-trip time, which remains the best guess. */
static void reset(struct candidate *candidate)
{
    const struct offer *offer = &candidate->offer;
    struct rtt rtt = candidate->path.rtt;
    path_init(&candidate->path, &offer->flow, (uint16_t)offer->flow.socket, offer->link_mtu);
    candidate->path.verified = true; /* the address is the profile's, not a packet's */
    candidate->path.rtt = rtt;
    candidate->path.rtt.least = rtt.latest;
    candidate->up_since = NEVER;
}

static void update(struct candidate *candidate, const struct offer *offer, size_t order)
{
    struct offer old = candidate->offer;
    candidate->offer = *offer;
    candidate->order = order;
    if (!candidate->present || !flow_equal(&old.flow, &offer->flow) ||
        (offer->carrier && !old.carrier))
        reset(candidate);
    else if (old.link_mtu != offer->link_mtu)
        mtu_search_init(&candidate->path.mtu, offer->flow.remote.ip.version, offer->link_mtu);
    candidate->present = true;
}

void failover_offer(struct failover *failover, const struct offer *offers, size_t count)
{
    bool placed[PATHS_MAX] = {false};
    count = MIN(count, (size_t)PATHS_MAX);
    for (struct candidate *each = failover->candidates; each < failover->candidates + PATHS_MAX;
         each++) {
        size_t i = 0;
        while (i < count && (placed[i] || !each->present || !is_same_way(&each->offer, &offers[i])))
            i++;
        if (i < count) {
            placed[i] = true;
            update(each, &offers[i], i);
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
            update(vacant, &offers[i], i);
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
                    usec_t first_sign, usec_t now)
{
    if (to != failover->active) {
        if (failover->active && cause != CAUSE_BETTER_PATH)
            mark_down(failover->active, cause, now);
        to->returned_at = cause == CAUSE_BETTER_PATH ? now : 0;
    }

    struct move move = {.cause = cause,
                        .forced = cause != CAUSE_BETTER_PATH || failover->trouble_since > 0,
                        .from = failover->in_use,
                        .at = now,
                        .detection = now - first_sign};
    /* Moves that the server has not confirmed add up to one handover. */
    const struct move *last = &failover->move;
    if (failover_is_announcing(failover) && last->cause != CAUSE_NONE)
        move = (struct move){.cause = last->cause,
                             .forced = true,
                             .from = last->from,
                             .at = now,
                             .detection = last->detection + now - last->at};
    failover->move = move;
    failover->active = to;
    failover->in_use = to->offer;
    failover->switches++;
    failover->failed = false;
    return true;
}

void failover_start(struct failover *failover, struct candidate *candidate, enum peer_kind peer,
                    usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (failover->candidates[i].present)
            reset(&failover->candidates[i]);
    path_proved(&candidate->path, now);
    failover->peer = peer;
    failover->active = NULL;
    failover->trouble_since = 0;
    failover->move.confirmed = true;
    move_to(failover, candidate, CAUSE_NONE, now, now);
}

bool failover_is_announcing(const struct failover *failover)
{
    return failover->peer != PEER_MUTE && !failover->move.confirmed;
}

bool failover_confirm(struct failover *failover, const struct heartbeat_payload *echo)
{
    if (!failover_is_announcing(failover) || !echo->active || echo->switches != failover->switches)
        return false;
    failover->move.confirmed = true;
    /* The first announcement was lost, and perhaps all that was sent again behind it. */
    if (failover->move.forced && failover->move.cause != CAUSE_NONE &&
        echo->stamp != (uint32_t)failover->move.at)
        failover->failed = true;
    return true;
}

static bool is_usable(const struct candidate *candidate)
{
    return candidate && candidate->present && candidate->offer.carrier;
}

bool failover_is_evaluating(const struct failover *failover, const struct candidate *candidate,
                            const struct acks *acks)
{
    const struct candidate *active = failover->active;
    if (!active || candidate == active || !is_usable(candidate))
        return false;
    /* Loss behind a queue is congestion, which another link would not cure. */
    bool lossy = acks_lossy_since(acks) != NEVER && !rtt_shows_queue(&active->path.rtt);
    return candidate->offer.rank < active->offer.rank ||
           (lossy && strcmp(candidate->offer.link, active->offer.link) != 0);
}

/* What a path must have shown to be moved to. */
enum bar { BAR_UNTRIED, BAR_STANDBY, BAR_ANSWERED_IN_TROUBLE, BAR_STEADY };

static bool clears(const struct failover *failover, const struct candidate *candidate, enum bar bar,
                   const struct acks *acks, usec_t now)
{
    const struct path *path = &candidate->path;
    switch (bar) {
    case BAR_UNTRIED:
        return path_standby_state(path) == PATH_PROBING;
    case BAR_STANDBY:
        return path_standby_state(path) == PATH_STANDBY;
    case BAR_ANSWERED_IN_TROUBLE:
        return path->misses == 0 && path->proved_at >= failover->trouble_since;
    case BAR_STEADY:
        return path->streak >= FAILBACK_ANSWERS &&
               now - path->proved_at < FAILBACK_ANSWER_AGE_MAX &&
               now - candidate->up_since >=
                   backoff(HOLD_DOWN_FIRST, candidate->flaps, HOLD_DOWN_MAX) &&
               failover_is_evaluating(failover, candidate, acks);
    }
    return false;
}

static struct candidate *best(struct failover *failover, enum bar bar, const struct acks *acks,
                              usec_t now)
{
    struct candidate *found = NULL;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &failover->candidates[i];
        if (each != failover->active && is_usable(each) && (!found || each->order < found->order) &&
            clears(failover, each, bar, acks, now))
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

static void age_round_trips(struct failover *failover, const struct acks *acks, usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &failover->candidates[i];
        bool lossy = each == failover->active && acks_lossy_since(acks) != NEVER;
        if (each->present)
            rtt_age(&each->path.rtt, lossy ? MIN_RTT_WINDOW_LOSSY : MIN_RTT_WINDOW, now);
    }
}

static void note_trouble(struct failover *failover, usec_t since)
{
    if (failover->trouble_since > 0)
        return;
    failover->trouble_since = since;
    /* On an idle tunnel the last record says nothing about when the trouble began. */
    if (failover->last_sign > since || since - failover->last_sign > FAILOVER_DETECTION_LOOKBACK)
        failover->last_sign = since;
}

static bool has_failed(const struct path *path, usec_t now)
{
    if (path->misses > 0 &&
        now - later(path->missing_since, path->heard_at) >= FAILOVER_SILENCE_MAX)
        return true;
    bool still_hears = path->heard_at + 2 * rtt_timeout(&path->rtt) > now;
    return path->misses >= PATH_MISSES_MAX &&
           (!still_hears || now - path->missing_since >= FAILOVER_ONE_WAY_TIMEOUT);
}

/* The host says that the active path is no more, so there is nothing to wait for. */
static bool replace_lost(struct failover *failover, const struct acks *acks, usec_t now)
{
    note_trouble(failover, now);
    failover->failed = true;
    if (is_usable(failover->active))
        return move_to(failover, failover->active, CAUSE_NEW_ADDRESS, failover->last_sign, now);
    struct candidate *refuge = best(failover, BAR_STANDBY, acks, now);
    if (!refuge)
        refuge = best(failover, BAR_UNTRIED, acks, now);
    return refuge &&
           move_to(failover, refuge, failover->active ? CAUSE_NO_CARRIER : CAUSE_LINK_GONE,
                   failover->last_sign, now);
}

bool failover_decide(struct failover *failover, const struct acks *acks, usec_t now)
{
    track_uptimes(failover, now);
    age_round_trips(failover, acks, now);
    struct candidate *active = failover->active;
    if (!is_usable(active) || !flow_equal(&active->offer.flow, &failover->in_use.flow))
        return replace_lost(failover, acks, now);

    const struct path *path = &active->path;
    if (failover->trouble_since == 0)
        failover->last_sign = path->heard_at;
    if (path->misses > 0)
        note_trouble(failover, path->missing_since);
    else if (path->proved_at >= failover->trouble_since || failover->peer == PEER_MUTE)
        failover->trouble_since = 0;

    if (has_failed(path, now)) {
        failover->failed = true;
        struct candidate *refuge = best(failover, BAR_ANSWERED_IN_TROUBLE, acks, now);
        return refuge && move_to(failover, refuge, CAUSE_NO_ANSWER, failover->last_sign, now);
    }
    if (failover->failed && failover->trouble_since == 0)
        return move_to(failover, active, CAUSE_NONE, now, now);

    struct candidate *better = best(failover, BAR_STEADY, acks, now);
    if (better && better->offer.rank >= active->offer.rank)
        return move_to(failover, better, CAUSE_LOSS, acks_lossy_since(acks), now);
    return better && move_to(failover, better, CAUSE_BETTER_PATH, now, now);
}

enum path_state failover_state(const struct failover *failover, const struct candidate *candidate)
{
    if (!candidate->offer.carrier)
        return PATH_DOWN;
    enum path_state state = path_standby_state(&candidate->path);
    return candidate == failover->active && state != PATH_DOWN ? PATH_ACTIVE : state;
}

const char *cause_name(enum cause cause)
{
    static const char *const names[] = {
        [CAUSE_NONE] = "none",
        [CAUSE_NO_ANSWER] = "no_answer",
        [CAUSE_NO_CARRIER] = "no_carrier",
        [CAUSE_LINK_GONE] = "link_gone",
        [CAUSE_NEW_ADDRESS] = "new_address",
        [CAUSE_LOSS] = "loss",
        [CAUSE_BETTER_PATH] = "better_path",
        [CAUSE_CLIENT_CHOICE] = "client_choice",
    };
    return names[cause];
}
