/* Decides where and when to try a handshake. */
#include "dialer.h"

#include <stdio.h>

/* The head start of each path over the next, as in RFC 8305. */
#define STAGGER (200 * MILLISECOND)
/* A server ignores a handshake whose address has changed midway, so the first attempt is brief.
 * Later ones allow for very slow paths. */
#define PATIENCE_FIRST (1750 * MILLISECOND)
#define PATIENCE_MOST  (7 * SECOND)
#define PAUSE_FIRST    (500 * MILLISECOND)
#define PAUSE_MOST     (30 * SECOND)

enum { MISSES_TO_DIAL = 2 }; /* a heartbeat gets there in one round trip, a handshake in three */

static void abort_attempt(struct attempt *attempt)
{
    opening_free(attempt->opening);
    attempt->opening = NULL;
}

void dialer_reset(struct dialer *dialer)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        abort_attempt(&dialer->attempts[i]);
        dialer->attempts[i] = (struct attempt){0};
    }
    dialer->needed_since = dialer->started_at = 0;
    dialer->problem[0] = '\0';
}

void dialer_hold(struct dialer *dialer, usec_t since, unsigned false_starts, const char *reason)
{
    dialer->started_at =
        since + (false_starts > 1 ? backoff(PAUSE_FIRST, false_starts, PAUSE_MOST) : 0);
    snprintf(dialer->problem, sizeof dialer->problem, "%s", reason);
}

bool dialer_has_hope(const struct dialer *dialer)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (dialer->attempts[i].opening && dialer->attempts[i].opening->answered_at > 0)
            return true;
    return false;
}

/* Another network deserves a fresh start, but another port on the same one does not. */
static void follow_offer(struct attempt *attempt, const struct offer *offer)
{
    const struct offer *old = &attempt->offer;
    if (flow_equal(&old->flow, &offer->flow) && old->carrier == offer->carrier)
        return;
    abort_attempt(attempt);
    if (old->carrier != offer->carrier || !ip_equal(&old->flow.local.ip, &offer->flow.local.ip) ||
        !endpoint_equal(&old->flow.remote, &offer->flow.remote))
        *attempt = (struct attempt){0};
    attempt->offer = *offer;
}

static void word_failure(const struct attempt *attempt, char *text, size_t size)
{
    const struct opening *opening = attempt->opening;
    struct address_text server = endpoint_text(&opening->flow.remote);
    if (opening->state == OPENING_TIMED_OUT && attempt->port_closed)
        snprintf(text, size, "the port is closed at %s; is dtlsvpnd running there?", server.text);
    else if (opening->state == OPENING_TIMED_OUT)
        snprintf(
            text, size,
            "no answer from %s; check that the server runs and that firewalls pass its UDP port",
            server.text);
    else if (opening->failure.fault == FAULT_KEY_REFUSED)
        snprintf(text, size,
                 "the server refuses this client's key, which is unknown or revoked there; "
                 "get a new profile from `dtlsvpn add` on the server");
    else if (opening->failure.fault == FAULT_WRONG_KEY)
        snprintf(text, size,
                 "%s has the %.80s, not the profile's server-key; "
                 "if the server was set up anew, get a new profile from `dtlsvpn add` there",
                 server.text, opening->failure.reason);
    else if (opening->failure.fault == FAULT_UNTRUSTED)
        snprintf(text, size, "the CA does not vouch for %s: %s", server.text,
                 opening->failure.reason);
    else
        snprintf(text, size, "%s: %s", server.text, opening->failure.reason);
}

static void record_failure(struct dialer *dialer, struct attempt *attempt, usec_t now)
{
    const struct tunnel_host *host = dialer->plan.host;
    bool rejected = attempt->opening->state == OPENING_FAILED;
    char problem[sizeof dialer->problem];
    size_t used =
        (size_t)snprintf(problem, sizeof problem, "%s", opening_layer_text(attempt->opening).text);
    word_failure(attempt, problem + used, sizeof problem - used);
    if (attempt->failures == 0 || rejected != attempt->rejected) {
        struct path_view path = path_view_of(NULL, &attempt->offer, PATH_DOWN);
        host->notify(host->context, &(struct event){.kind = EVENT_HANDSHAKE_FAILED,
                                                    .peer = SERVER_PEER_NAME,
                                                    .reason = problem,
                                                    .path = &path});
    }
    /* What a server has said tells more than another path's silence. */
    bool outranked = false;
    attempt->rejected = rejected;
    bool answered = attempt->opening->answered_at > 0;
    if (answered && !attempt->answered) /* the server is back, so the long silence is history */
        attempt->failures = MIN(attempt->failures, 1U);
    attempt->answered = answered;
    for (size_t i = 0; i < PATHS_MAX; i++)
        outranked |= !rejected && dialer->attempts[i].rejected;
    if (!outranked)
        memcpy(dialer->problem, problem, sizeof problem);

    abort_attempt(attempt);
    attempt->failures++;
    attempt->failed_at = now;
    random_fill(&host->random, &attempt->jitter, sizeof attempt->jitter);
}

static usec_t retry_at(const struct dialer *dialer, const struct attempt *attempt, bool busy)
{
    if (attempt->failures == 0 || (attempt->failures == 1 && !attempt->rejected))
        return 0;
    usec_t most = PAUSE_MOST;
    /* Late answers to one attempt spoil the next, so only silence is met with haste. */
    if (busy && !attempt->answered)
        most = between(PAUSE_FIRST, (attempt->failed_at - dialer->needed_since) / 128, PAUSE_MOST);
    usec_t pause = backoff(PAUSE_FIRST, attempt->failures, most);
    /* The jitter keeps a server's clients from returning in step. */
    return attempt->failed_at + pause - pause * attempt->jitter / 1024;
}

static bool may_dial(const struct chooser *chooser, const struct candidate *candidate,
                     enum dial_mode mode)
{
    if (!candidate->present || !candidate->offer.carrier)
        return false;
    if (mode == DIAL_RENEW)
        return candidate == chooser->active;
    return mode == DIAL_CONNECT || chooser->peer != PEER_OURS ||
           candidate->path.misses >= MISSES_TO_DIAL;
}

static usec_t start_next(struct dialer *dialer, const struct chooser *chooser, enum dial_mode mode,
                         bool busy, usec_t now)
{
    /* An attempt that is getting somewhere holds the others back. */
    usec_t free_at = dialer->started_at;
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (dialer->attempts[i].opening)
            free_at = later(free_at, dialer->attempts[i].opening->answered_at);
    free_at = free_at > 0 ? free_at + STAGGER : 0;

    usec_t deadline = NEVER;
    struct attempt *next = NULL;
    size_t next_place = SIZE_MAX;
    usec_t round_trip = 0;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct attempt *each = &dialer->attempts[i];
        if (each->opening || !may_dial(chooser, &chooser->candidates[i], mode))
            continue;
        usec_t at = later(free_at, retry_at(dialer, each, busy));
        size_t place = (size_t)each->failures * PATHS_MAX + chooser->candidates[i].order;
        deadline = earlier(deadline, at);
        if (at <= now && place < next_place) {
            next = each;
            next_place = place;
            round_trip = chooser->candidates[i].path.rtt.smoothed;
        }
    }
    if (!next)
        return deadline;
    usec_t patience = later(backoff(PATIENCE_FIRST, next->failures, PATIENCE_MOST), 3 * round_trip);
    next->opening = opening_new(&dialer->plan, &next->offer.flow, patience, now);
    next->port_closed = false;
    dialer->started_at = now;
    return now + STAGGER;
}

struct dial_result dialer_advance(struct dialer *dialer, struct chooser *chooser,
                                  enum dial_mode mode, bool busy, usec_t now)
{
    struct dial_result result = {.deadline = NEVER};
    if (mode == DIAL_NONE) {
        if (dialer->needed_since > 0)
            dialer_reset(dialer);
        return result;
    }
    if (dialer->needed_since == 0)
        dialer->needed_since = now;

    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct attempt *attempt = &dialer->attempts[i];
        struct candidate *candidate = &chooser->candidates[i];
        follow_offer(attempt, &candidate->offer);
        if (mode == DIAL_RENEW && candidate != chooser->active)
            abort_attempt(attempt);
        if (!attempt->opening)
            continue;
        result.deadline = earlier(result.deadline, opening_advance(attempt->opening, now));
        if (attempt->opening->state == OPENING_DONE) {
            result = (struct dial_result){opening_take_stack(attempt->opening), candidate, NEVER};
            dialer_reset(dialer);
            return result;
        }
        if (attempt->opening->state != OPENING_UNDER_WAY)
            record_failure(dialer, attempt, now);
    }
    result.deadline = earlier(result.deadline, start_next(dialer, chooser, mode, busy, now));
    return result;
}
