/* Decides whether each TCP route is needed, and times its attempts. */
#include "dtlsvpn/multipath/tcp_fallback.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <stdio.h>

struct tcp_route *tcp_fallback_find(struct tcp_fallback *fallback, uint32_t id)
{
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (fallback->routes[i].spec.flow.socket == id)
            return &fallback->routes[i];
    return NULL;
}

void tcp_fallback_set_route(struct tcp_fallback *fallback, const struct path_spec *spec, usec_t now)
{
    struct tcp_route *route =
        tcp_fallback_find(fallback, spec->flow.socket) ?: tcp_fallback_find(fallback, 0);
    assert(route);
    if (route->spec.flow.socket == 0)
        *route = (struct tcp_route){0};
    if (spec->carrier && !route->spec.carrier) {
        route->listed_at = now;
        route->failures = route->breaks = 0;
    }
    route->spec = *spec;
}

static bool is_hurried(const struct tcp_route *route, const struct tcp_situation *situation)
{
    return situation->hurry_link && strcmp(situation->hurry_link, route->spec.link) == 0;
}

static bool is_connection_of(const struct tcp_route *route, const struct candidate *candidate)
{
    return route->state == TCP_ROUTE_OPEN && candidate->present &&
           candidate->spec.flow.socket == route->flow.socket;
}

/* A bond wants a path on each of its links. Of two equal connections, the older stays. */
static bool could_replace(const struct candidate *candidate, const struct tcp_route *route,
                          const struct tcp_situation *situation)
{
    const struct path_spec *spec = &candidate->spec;
    if (!candidate->present || !spec->carrier || is_connection_of(route, candidate) ||
        spec->rank > route->spec.rank)
        return false;
    if (situation->connected && situation->failover->bonding && path_spec_may_bond(&route->spec) &&
        strcmp(spec->link, route->spec.link) != 0)
        return false;
    return spec->rank < route->spec.rank || route->state != TCP_ROUTE_OPEN ||
           spec->flow.socket < route->flow.socket;
}

/* A standby is tried only after the active path's first miss. On the same link it will most likely
 * fail too, so nobody waits for that. */
static bool is_failing(const struct candidate *candidate, const struct tcp_situation *situation)
{
    const struct failover *failover = situation->failover;
    const struct path *path = &candidate->path;
    if (!situation->busy)
        return path->misses >= PATH_MISSES_MAX;
    if (failover->active && candidate != failover->active && failover->suspect_since > 0)
        return path->misses > 0 ||
               (path->confirmed_at < failover->suspect_since && !path_is_tcp(path) &&
                strcmp(candidate->spec.link, failover->active->spec.link) == 0);
    return path->misses >= (rtt_timeout(&path->rtt) >= TCP_DIAL_LONG_RTO ? 1 : TCP_DIAL_MISSES);
}

/* From when on this path gives no reason to do without the route; NEVER while it works. */
static usec_t fails_at(const struct tcp_route *route, const struct tcp_situation *situation,
                       size_t index)
{
    const struct candidate *candidate = &situation->failover->candidates[index];
    if (situation->connected)
        return is_failing(candidate, situation) ? 0 : NEVER;
    return situation->reaches_server[index]
               ? NEVER
               : later(situation->connecting_since, route->listed_at) + TCP_DIAL_HEAD_START;
}

static usec_t needed_from(const struct tcp_route *route, const struct tcp_situation *situation)
{
    usec_t from = situation->connected ? 0 : situation->connecting_since;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        const struct candidate *each = &situation->failover->candidates[i];
        if (situation->connected && is_connection_of(route, each) &&
            (each == situation->failover->active || each->bonded))
            return 0;
        if (could_replace(each, route, situation))
            from = later(from, fails_at(route, situation, i));
    }
    return route->spec.carrier ? from : NEVER;
}

static usec_t dial_at(const struct tcp_route *route, const struct tcp_situation *situation)
{
    if (route->failures == 0)
        return 0;
    usec_t most = CONNECT_PAUSE_MAX;
    usec_t tried_for = later(route->changed_at, route->tried_since) - route->tried_since;
    if (is_hurried(route, situation))
        most = HURRY_INTERVAL;
    else if (situation->busy)
        most = between(CONNECT_PAUSE_FIRST, tried_for / TCP_DIAL_BUSY_DIVISOR, most);
    return route->changed_at + backoff(CONNECT_PAUSE_FIRST, route->failures - 1, most);
}

/* The kernel would wait for minutes, and for ever behind a proxy that has lost the server. */
static usec_t give_up_at(const struct tcp_route *route, const struct tcp_situation *situation)
{
    for (size_t i = 0; i < PATHS_MAX; i++) {
        const struct candidate *each = &situation->failover->candidates[i];
        if (!is_connection_of(route, each))
            continue;
        usec_t since = later(route->changed_at, situation->answered_at[i]);
        if (!situation->connected)
            since = later(since, situation->connecting_since);
        if (!situation->connected || each->path.confirmed_at == 0)
            return since + tcp_route_patience(route, situation);
        if (each->path.misses >= PATH_MISSES_MAX)
            return later(since, later(each->path.missing_since, each->path.heard_at)) +
                   situation->silence_max;
    }
    return NEVER;
}

static bool is_due(usec_t at, usec_t *deadline, usec_t now)
{
    if (at > now)
        *deadline = earlier(*deadline, at);
    return at <= now;
}

enum tcp_action tcp_route_decide(struct tcp_route *route, const struct tcp_situation *situation,
                                 usec_t *deadline, usec_t now)
{
    bool needed = is_due(needed_from(route, situation), deadline, now);
    /* Each new UDP socket seems to work for a moment, and that begins no new outage. */
    if (!route->needed && now - route->needed_at > TCP_STEADY_TIME)
        route->tried_since = now;
    if (needed || route->needed)
        route->needed_at = now;
    route->needed = needed;

    if (route->state == TCP_ROUTE_IDLE)
        return needed && is_due(dial_at(route, situation), deadline, now) ? TCP_DIAL : TCP_KEEP;
    if (route->unwanted)
        return TCP_HANG_UP;
    if (!route->spec.carrier) /* or the kernel would retransmit on the link's next network */
        return TCP_HANG_UP;
    if (!needed && is_due(route->needed_at + TCP_LINGER, deadline, now))
        return TCP_HANG_UP;
    return is_due(give_up_at(route, situation), deadline, now) ? TCP_GIVE_UP : TCP_KEEP;
}

usec_t tcp_route_patience(const struct tcp_route *route, const struct tcp_situation *situation)
{
    return is_hurried(route, situation)
               ? TCP_PATIENCE_HURRIED
               : backoff(TCP_PATIENCE_FIRST, route->failures, TCP_PATIENCE_MAX);
}

bool tcp_route_wants_small_segments(const struct tcp_route *route)
{
    return route->breaks >= TCP_BREAKS_MAX;
}

static void count_break(struct tcp_route *route, const char *problem, usec_t now)
{
    bool was_open = route->state == TCP_ROUTE_OPEN;
    if (was_open && now - route->changed_at > TCP_PROVEN_TIME)
        route->breaks = 0;
    if (problem && (was_open || strcmp(problem, TCP_NO_ANSWER_TO_TLS) == 0))
        route->breaks++;
}

bool tcp_route_end(struct tcp_route *route, const char *problem, usec_t now)
{
    count_break(route, problem, now);
    bool has_worked = route->state == TCP_ROUTE_OPEN && now - route->changed_at > TCP_STEADY_TIME;
    bool is_news = problem && (has_worked || strcmp(problem, route->problem) != 0);
    if (has_worked)
        route->tried_since = now;
    route->failures = has_worked || !problem ? 0 : route->failures + 1;
    snprintf(route->problem, sizeof route->problem, "%s", problem ?: "");
    route->state = TCP_ROUTE_IDLE;
    route->misdirected = route->unwanted ? route->misdirected : 0;
    route->unwanted = false;
    route->changed_at = now;
    return is_news;
}

size_t tcp_fallback_add_paths(const struct tcp_fallback *fallback,
                              struct path_spec paths[PATHS_MAX], size_t count)
{
    size_t open = 0;
    for (size_t i = 0; i < PATHS_MAX; i++)
        open += fallback->routes[i].state == TCP_ROUTE_OPEN;
    count = MIN(count, PATHS_MAX - open);
    for (const struct tcp_route *each = fallback->routes; each < fallback->routes + PATHS_MAX;
         each++) {
        if (each->state != TCP_ROUTE_OPEN)
            continue;
        size_t place = count++;
        for (; place > 0 && paths[place - 1].rank > each->spec.rank; place--)
            paths[place] = paths[place - 1];
        paths[place] = each->spec;
        paths[place].flow = each->flow;
    }
    return count;
}
