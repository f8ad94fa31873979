/* Decides when to leave a path, and for which. probe_plan.c says when to gather evidence. */
#include "dtlsvpn/path/chooser.h"

/* While records still come in, missing answers may only be stuck in a queue behind them. */
#define ONE_WAY_PATIENCE (750 * MILLISECOND)
/* Three timeouts of a bloated path would be longer than anyone waits. */
#define SILENCE_MOST (3 * SECOND)
/* How long a better path must work before it is taken. Each flap doubles it. */
#define HOLD_FIRST (2 * SECOND)
#define HOLD_MOST  (2 * MINUTE)
#define FLAP_TIME  MINUTE
/* How long a longer round trip must last to count as the path's own, and no queue. With heavy loss
 * it is far more likely to be one. */
#define LEAST_RTT_SPAN       (5 * SECOND)
#define LEAST_RTT_SPAN_LOSSY MINUTE

/* A lossy path can pass for steady by luck, so it starts with a longer hold. */
enum { FLAPS_FOR_LOSS = 3 };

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

void chooser_offer(struct chooser *chooser, const struct offer *offers, size_t count)
{
    bool placed[PATHS_MAX] = {false};
    count = MIN(count, (size_t)PATHS_MAX);
    for (struct candidate *each = chooser->candidates; each < chooser->candidates + PATHS_MAX;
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
    if (chooser->active && !chooser->active->present)
        chooser->active = NULL;

    struct candidate *vacant = chooser->candidates;
    for (size_t i = 0; i < count; i++) {
        while (!placed[i] && vacant->present)
            vacant++;
        if (!placed[i])
            update(vacant, &offers[i], i);
    }
}

struct candidate *chooser_find(struct chooser *chooser, uint32_t id)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (chooser->candidates[i].present && chooser->candidates[i].path.id == id)
            return &chooser->candidates[i];
    return NULL;
}

static void mark_down(struct candidate *left, enum cause cause, usec_t now)
{
    bool soon = left->returned_at > 0 && now - left->returned_at < FLAP_TIME;
    left->flaps = MAX(soon ? left->flaps + 1 : 0, cause == CAUSE_LOSS ? FLAPS_FOR_LOSS : 0U);
    left->up_since = NEVER;
    left->path.streak = 0;
}

static bool move_to(struct chooser *chooser, struct candidate *to, enum cause cause,
                    usec_t first_sign, usec_t now)
{
    if (to != chooser->active) {
        if (chooser->active && cause != CAUSE_BETTER_PATH)
            mark_down(chooser->active, cause, now);
        to->returned_at = cause == CAUSE_BETTER_PATH ? now : 0;
    }

    struct move move = {.cause = cause,
                        .forced = cause != CAUSE_BETTER_PATH || chooser->trouble_since > 0,
                        .from = chooser->in_use,
                        .at = now,
                        .detection = now - first_sign};
    /* Moves that the server has not confirmed add up to one handover. */
    const struct move *last = &chooser->move;
    if (chooser_is_announcing(chooser) && last->cause != CAUSE_NONE)
        move = (struct move){.cause = last->cause,
                             .forced = true,
                             .from = last->from,
                             .at = now,
                             .detection = last->detection + now - last->at};
    chooser->move = move;
    chooser->active = to;
    chooser->in_use = to->offer;
    chooser->switches++;
    chooser->failed = false;
    return true;
}

void chooser_start(struct chooser *chooser, struct candidate *candidate, enum peer_kind peer,
                   usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (chooser->candidates[i].present)
            reset(&chooser->candidates[i]);
    path_proved(&candidate->path, now);
    chooser->peer = peer;
    chooser->active = NULL;
    chooser->trouble_since = 0;
    chooser->move.confirmed = true;
    move_to(chooser, candidate, CAUSE_NONE, now, now);
}

bool chooser_is_announcing(const struct chooser *chooser)
{
    return chooser->peer != PEER_MUTE && !chooser->move.confirmed;
}

bool chooser_confirm(struct chooser *chooser, const struct note *echo)
{
    if (!chooser_is_announcing(chooser) || !echo->active || echo->switches != chooser->switches)
        return false;
    chooser->move.confirmed = true;
    /* The first announcement was lost, and perhaps all that was sent again behind it. */
    if (chooser->move.forced && chooser->move.cause != CAUSE_NONE &&
        echo->stamp != (uint32_t)chooser->move.at)
        chooser->failed = true;
    return true;
}

static bool is_usable(const struct candidate *candidate)
{
    return candidate && candidate->present && candidate->offer.carrier;
}

bool chooser_is_courting(const struct chooser *chooser, const struct candidate *candidate,
                         const struct delivery *delivery)
{
    const struct candidate *active = chooser->active;
    if (!active || candidate == active || !is_usable(candidate))
        return false;
    /* Loss behind a queue is congestion, which another link would not cure. */
    bool lossy = delivery_lossy_since(delivery) != NEVER && !rtt_shows_queue(&active->path.rtt);
    return candidate->offer.rank < active->offer.rank ||
           (lossy && strcmp(candidate->offer.link, active->offer.link) != 0);
}

/* What a path must have shown to be moved to. */
enum bar { BAR_UNTRIED, BAR_STANDBY, BAR_ANSWERED_IN_TROUBLE, BAR_STEADY };

static bool clears(const struct chooser *chooser, const struct candidate *candidate, enum bar bar,
                   const struct delivery *delivery, usec_t now)
{
    const struct path *path = &candidate->path;
    switch (bar) {
    case BAR_UNTRIED:
        return path_standby_state(path) == PATH_PROBING;
    case BAR_STANDBY:
        return path_standby_state(path) == PATH_STANDBY;
    case BAR_ANSWERED_IN_TROUBLE:
        return path->misses == 0 && path->proved_at >= chooser->trouble_since;
    case BAR_STEADY:
        return path->streak >= STEADY_STREAK && now - path->proved_at < SECOND &&
               now - candidate->up_since >= backoff(HOLD_FIRST, candidate->flaps, HOLD_MOST) &&
               chooser_is_courting(chooser, candidate, delivery);
    }
    return false;
}

static struct candidate *best(struct chooser *chooser, enum bar bar,
                              const struct delivery *delivery, usec_t now)
{
    struct candidate *found = NULL;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &chooser->candidates[i];
        if (each != chooser->active && is_usable(each) && (!found || each->order < found->order) &&
            clears(chooser, each, bar, delivery, now))
            found = each;
    }
    return found;
}

static void track_uptimes(struct chooser *chooser, usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &chooser->candidates[i];
        bool up = is_usable(each) && path_standby_state(&each->path) == PATH_STANDBY;
        each->up_since = up ? earlier(each->up_since, now) : NEVER;
    }
}

static void age_round_trips(struct chooser *chooser, const struct delivery *delivery, usec_t now)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &chooser->candidates[i];
        bool lossy = each == chooser->active && delivery_lossy_since(delivery) != NEVER;
        if (each->present)
            rtt_age(&each->path.rtt, lossy ? LEAST_RTT_SPAN_LOSSY : LEAST_RTT_SPAN, now);
    }
}

static void note_trouble(struct chooser *chooser, usec_t since)
{
    if (chooser->trouble_since > 0)
        return;
    chooser->trouble_since = since;
    /* On an idle tunnel the last record says nothing about when the trouble began. */
    if (chooser->last_sign > since || since - chooser->last_sign > SECOND)
        chooser->last_sign = since;
}

static bool has_failed(const struct path *path, usec_t now)
{
    if (path->misses > 0 && now - later(path->missing_since, path->heard_at) >= SILENCE_MOST)
        return true;
    bool still_hears = path->heard_at + 2 * rtt_timeout(&path->rtt) > now;
    return path->misses >= PATH_MISSES_MAX &&
           (!still_hears || now - path->missing_since >= ONE_WAY_PATIENCE);
}

/* The host says that the active path is no more, so there is nothing to wait for. */
static bool replace_lost(struct chooser *chooser, const struct delivery *delivery, usec_t now)
{
    note_trouble(chooser, now);
    chooser->failed = true;
    if (is_usable(chooser->active))
        return move_to(chooser, chooser->active, CAUSE_NEW_ADDRESS, chooser->last_sign, now);
    struct candidate *refuge = best(chooser, BAR_STANDBY, delivery, now);
    if (!refuge)
        refuge = best(chooser, BAR_UNTRIED, delivery, now);
    return refuge && move_to(chooser, refuge, chooser->active ? CAUSE_NO_CARRIER : CAUSE_LINK_GONE,
                             chooser->last_sign, now);
}

bool chooser_decide(struct chooser *chooser, const struct delivery *delivery, usec_t now)
{
    track_uptimes(chooser, now);
    age_round_trips(chooser, delivery, now);
    struct candidate *active = chooser->active;
    if (!is_usable(active) || !flow_equal(&active->offer.flow, &chooser->in_use.flow))
        return replace_lost(chooser, delivery, now);

    const struct path *path = &active->path;
    if (chooser->trouble_since == 0)
        chooser->last_sign = path->heard_at;
    if (path->misses > 0)
        note_trouble(chooser, path->missing_since);
    else if (path->proved_at >= chooser->trouble_since || chooser->peer == PEER_MUTE)
        chooser->trouble_since = 0;

    if (has_failed(path, now)) {
        chooser->failed = true;
        struct candidate *refuge = best(chooser, BAR_ANSWERED_IN_TROUBLE, delivery, now);
        return refuge && move_to(chooser, refuge, CAUSE_NO_ANSWER, chooser->last_sign, now);
    }
    if (chooser->failed && chooser->trouble_since == 0)
        return move_to(chooser, active, CAUSE_NONE, now, now);

    struct candidate *better = best(chooser, BAR_STEADY, delivery, now);
    if (better && better->offer.rank >= active->offer.rank)
        return move_to(chooser, better, CAUSE_LOSS, delivery_lossy_since(delivery), now);
    return better && move_to(chooser, better, CAUSE_BETTER_PATH, now, now);
}

enum path_state chooser_state(const struct chooser *chooser, const struct candidate *candidate)
{
    if (!candidate->offer.carrier)
        return PATH_DOWN;
    enum path_state state = path_standby_state(&candidate->path);
    return candidate == chooser->active && state != PATH_DOWN ? PATH_ACTIVE : state;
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
