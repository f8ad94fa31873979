/* Decides where and when to try a handshake. */
#include "connector.h"

#include "dtlsvpn/base/timers.h"

#include <stdio.h>

static void abort_attempt(struct attempt *attempt)
{
    layered_handshake_free(attempt->pending);
    attempt->pending = NULL;
}

void connector_reset(struct connector *connector)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        abort_attempt(&connector->attempts[i]);
        connector->attempts[i] = (struct attempt){0};
    }
    connector->needed_since = connector->started_at = connector->held_until = 0;
    connector->problem[0] = '\0';
}

void connector_hold(struct connector *connector, usec_t since, unsigned early_disconnects,
                    const char *reason)
{
    connector->started_at = connector->held_until =
        since + (early_disconnects > 1
                     ? backoff(CONNECT_PAUSE_FIRST, early_disconnects, CONNECT_PAUSE_MAX)
                     : 0);
    snprintf(connector->problem, sizeof connector->problem, "%s", reason);
}

bool connector_is_answered(const struct connector *connector)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (connector->attempts[i].pending && connector->attempts[i].pending->answered_at > 0)
            return true;
    return false;
}

bool connector_is_rejected(const struct connector *connector)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (connector->attempts[i].rejected)
            return true;
    return false;
}

/* A new network resets the back-off, but a new port on the same network does not. TCP backs off
 * between its connections, so each is used at once; what the server said over the last is kept. */
static void track_path(struct attempt *attempt, const struct path_spec *spec)
{
    const struct path_spec *old = &attempt->spec;
    if (flow_equal(&old->flow, &spec->flow) && old->carrier == spec->carrier)
        return;
    abort_attempt(attempt);
    if (old->flow.transport == TRANSPORT_TCP) {
        attempt->failed_at = 0;
        if (spec->flow.socket == 0)
            return;
    }
    if (old->carrier != spec->carrier || !ip_equal(&old->flow.local.ip, &spec->flow.local.ip) ||
        !endpoint_equal(&old->flow.remote, &spec->flow.remote) ||
        old->flow.transport != spec->flow.transport)
        *attempt = (struct attempt){0};
    attempt->spec = *spec;
}

static void describe_failure(const struct attempt *attempt, char *text, size_t size)
{
    const struct layered_handshake *pending = attempt->pending;
    struct address_text server = endpoint_text(&pending->flow.remote);
    if (pending->state == LAYERED_HANDSHAKE_TIMED_OUT && attempt->port_closed)
        snprintf(text, size, "the port is closed at %s; is dtlsvpnd running there?", server.text);
    else if (pending->state == LAYERED_HANDSHAKE_TIMED_OUT &&
             pending->flow.transport == TRANSPORT_TCP)
        snprintf(text, size, "what speaks TLS at %s does not answer as dtlsvpnd does", server.text);
    else if (pending->state == LAYERED_HANDSHAKE_TIMED_OUT)
        snprintf(
            text, size,
            "no answer from %s; check that the server runs and that firewalls pass its UDP port",
            server.text);
    else if (pending->failure.fault == FAULT_KEY_REFUSED)
        snprintf(text, size,
                 "the server refuses this client's key, which is unknown or revoked there, "
                 "or has expired; get a new profile from `dtlsvpn add` on the server");
    else if (pending->failure.fault == FAULT_WRONG_KEY)
        snprintf(text, size,
                 "%s has the %.80s, not the profile's server-key; "
                 "if the server was set up anew, get a new profile from `dtlsvpn add` there",
                 server.text, pending->failure.reason);
    else if (pending->failure.fault == FAULT_UNTRUSTED)
        snprintf(text, size, "the certificate of %s fails the check against the CA: %.200s",
                 server.text, pending->failure.reason);
    else
        snprintf(text, size, "%s: %.256s", server.text, pending->failure.reason);
}

static void record_failure(struct connector *connector, struct attempt *attempt, usec_t now)
{
    const struct tunnel_io *io = connector->plan.io;
    bool rejected = attempt->pending->state == LAYERED_HANDSHAKE_FAILED;
    char problem[sizeof connector->problem];
    size_t used = (size_t)snprintf(problem, sizeof problem, "%s",
                                   layered_handshake_layer_text(attempt->pending).text);
    describe_failure(attempt, problem + used, sizeof problem - used);
    attempt->outcome = rejected || attempt->pending->answered_at > 0 ? OUTCOME_ANSWERED
                       : attempt->port_closed                        ? OUTCOME_REFUSED
                                                                     : OUTCOME_SILENCE;
    if (attempt->failures == 0 || rejected != attempt->rejected) {
        struct path_view path = path_view_of(NULL, &attempt->spec, PATH_DOWN);
        io->notify(io->context, &(struct event){.kind = EVENT_HANDSHAKE_FAILED,
                                                .peer = SERVER_PEER_NAME,
                                                .reason = problem,
                                                .path = &path});
    }
    attempt->rejected = rejected;
    bool answered = attempt->pending->answered_at > 0;
    if (answered && !attempt->answered) /* the server is back, so the back-off starts again */
        attempt->failures = MIN(attempt->failures, 1U);
    attempt->answered = answered;
    /* What a server has said tells more than another path's silence. */
    if (rejected || !connector_is_rejected(connector))
        memcpy(connector->problem, problem, sizeof problem);

    abort_attempt(attempt);
    attempt->failures++;
    attempt->failed_at = now;
    random_fill(&io->random, &attempt->jitter, sizeof attempt->jitter);
}

static bool is_hurried(const struct connector *connector, const struct attempt *attempt, usec_t now)
{
    const char *link = connector_hurry_link(connector, now);
    return link && strcmp(link, attempt->spec.link) == 0 && !attempt->answered &&
           !attempt->rejected;
}

static usec_t retry_at(const struct connector *connector, const struct attempt *attempt, bool busy,
                       usec_t now)
{
    if (attempt->failures == 0 || (attempt->failures == 1 && !attempt->rejected) ||
        attempt->failed_at == 0 || is_hurried(connector, attempt, now))
        return 0;
    usec_t most = CONNECT_PAUSE_MAX;
    /* Late answers to one attempt disturb the next, so only an unanswered one is retried
     * quickly. */
    if (busy && !attempt->answered)
        most = between(CONNECT_PAUSE_FIRST,
                       (attempt->failed_at - connector->needed_since) / CONNECT_BUSY_DIVISOR,
                       CONNECT_PAUSE_MAX);
    usec_t pause = backoff(CONNECT_PAUSE_FIRST, attempt->failures, most);
    /* The jitter keeps a server's clients from returning in step. */
    return attempt->failed_at + pause - pause * attempt->jitter / 1024;
}

static bool may_connect(const struct failover *failover, const struct candidate *candidate,
                        enum connector_mode mode)
{
    if (!candidate->present || !candidate->spec.carrier)
        return false;
    if (mode == CONNECTOR_REKEY)
        return candidate == failover->active;
    return mode == CONNECTOR_CONNECT || failover->peer != PEER_OURS ||
           candidate->path.misses >= STALL_MISSES_TO_RECONNECT;
}

/* Most outages are the link's, so the first try is for the client's own node. A dead node must not
 * hold the client, and nor must a dead neighbour, so further tries take turns. */
static uint16_t choose_node(const struct connector *connector, enum connector_mode mode,
                            unsigned failures)
{
    bool in_doubt = mode != CONNECTOR_REKEY && failures % 2 == 1;
    return connector->plan.node != 0 && connector->leaves_node != in_doubt
               ? connector->plan.node | NODE_CHOICE_AVOID
               : connector->plan.node;
}

static usec_t start_next(struct connector *connector, const struct failover *failover,
                         enum connector_mode mode, bool busy, usec_t now)
{
    /* An attempt that makes progress holds the others back. */
    usec_t free_at = connector->started_at;
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (connector->attempts[i].pending)
            free_at = later(free_at, connector->attempts[i].pending->answered_at);
    free_at = free_at > 0 ? free_at + CONNECT_STAGGER : 0;

    usec_t deadline = NEVER;
    struct attempt *next = NULL;
    size_t next_priority = SIZE_MAX;
    usec_t round_trip = 0;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct attempt *each = &connector->attempts[i];
        if (each->pending || !may_connect(failover, &failover->candidates[i], mode))
            continue;
        usec_t at = later(free_at, retry_at(connector, each, busy, now));
        size_t turn = each->failed_at > 0 ? each->failures : 0;
        size_t priority = turn * PATHS_MAX + failover->candidates[i].order;
        deadline = earlier(deadline, at);
        if (at <= now && priority < next_priority) {
            next = each;
            next_priority = priority;
            round_trip = failover->candidates[i].path.rtt.smoothed;
        }
    }
    if (!next)
        return deadline;
    unsigned failures = is_hurried(connector, next, now) ? 0 : next->failures;
    usec_t max_wait = later(backoff(CONNECT_TIMEOUT_FIRST, failures, CONNECT_TIMEOUT_MAX),
                            CONNECT_TIMEOUT_RTTS * round_trip);
    connector->plan.node_choice = choose_node(connector, mode, next->failures);
    next->pending = layered_handshake_new(&connector->plan, &next->spec.flow, max_wait, now);
    next->port_closed = false;
    connector->started_at = now;
    return now + CONNECT_STAGGER;
}

struct connector_result connector_advance(struct connector *connector, struct failover *failover,
                                          enum connector_mode mode, bool busy, usec_t now)
{
    struct connector_result result = {.deadline = NEVER};
    if (mode == CONNECTOR_IDLE) {
        if (connector->needed_since > 0)
            connector_reset(connector);
        return result;
    }
    if (connector->needed_since == 0)
        connector->needed_since = now;

    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct attempt *attempt = &connector->attempts[i];
        struct candidate *candidate = &failover->candidates[i];
        track_path(attempt, &candidate->spec);
        if (mode == CONNECTOR_REKEY && candidate != failover->active)
            abort_attempt(attempt);
        if (!attempt->pending)
            continue;
        result.deadline =
            earlier(result.deadline, layered_handshake_advance(attempt->pending, now));
        if (attempt->pending->state == LAYERED_HANDSHAKE_DONE) {
            result = (struct connector_result){layered_handshake_take_stack(attempt->pending),
                                               candidate, NEVER};
            connector_reset(connector);
            return result;
        }
        if (attempt->pending->state != LAYERED_HANDSHAKE_UNDER_WAY)
            record_failure(connector, attempt, now);
    }
    result.deadline = earlier(result.deadline, start_next(connector, failover, mode, busy, now));
    return result;
}
