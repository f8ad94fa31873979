/* Keeps an express path beside a TCP path that is under load: a second connection over the same
 * route, for sparse flows alone. A segment that a transfer loses then holds up no call.
 *
 * It is never chosen for the rest, so failover.c does not know of it. */
#include "client_state.h"

#include "dtlsvpn/base/timers.h"

struct candidate *client_find_path(struct client *client, uint32_t id)
{
    struct candidate *express = &client->express.candidate;
    return express->present && express->path.id == id ? express
                                                      : failover_find(&client->failover, id);
}

void client_express_opened(struct client *client, const struct flow *flow, usec_t now)
{
    struct client_express *express = &client->express;
    express->candidate = (struct candidate){.present = true, .spec = express->route.spec};
    express->candidate.spec.flow = *flow;
    express->route.state = TCP_ROUTE_OPEN;
    express->route.changed_at = now;
    path_init(&express->candidate.path, flow, (uint16_t)flow->socket, 0);
    express->candidate.path.verified = true;
}

void client_express_closed(struct client *client, const char *problem, usec_t now)
{
    if (client->connected)
        connection_set_express(&client->connection, NULL, now);
    client->express.candidate = (struct candidate){0};
    tcp_route_end(&client->express.route, problem, now);
}

static void hang_up(struct client *client, const char *problem, usec_t now)
{
    client->options.hang_up(client->io->context, client->express.route.spec.flow.socket);
    client_express_closed(client, problem, now);
}

/* The route of the TCP connection that carries all the data, or NULL. */
static const struct tcp_route *route_in_use(const struct client *client)
{
    const struct candidate *active = client->failover.active;
    if (!client->connected || !active || client->failover.bonding)
        return NULL;
    for (const struct tcp_route *each = client->tcp.routes; each < client->tcp.routes + PATHS_MAX;
         each++)
        if (each->state == TCP_ROUTE_OPEN && flow_equal(&each->flow, &active->spec.flow))
            return each;
    return NULL;
}

static usec_t dial_if_due(struct client *client, const struct tcp_route *beside, usec_t now)
{
    struct client_express *express = &client->express;
    struct tcp_route *route = &express->route;
    usec_t at =
        route->changed_at + backoff(EXPRESS_PAUSE_FIRST, route->failures, EXPRESS_PAUSE_MAX);
    if (route->failures > 0 && now < at)
        return at;
    express->beside = beside->flow.socket;
    route->spec = beside->spec;
    route->spec.flow.socket |= ROUTE_EXPRESS;
    route->state = TCP_ROUTE_DIALLING;
    struct tcp_dial how = {TCP_PATIENCE_MAX, client_choose_node(client, route, now),
                           tcp_route_wants_small_segments(beside)};
    client->options.dial(client->io->context, &route->spec, &how);
    return NEVER;
}

/* The first ones follow each other at once: the server heeds none before it has verified the path.
 */
static usec_t heartbeat_at(const struct path *path)
{
    enum { FIRST_ONES = 3 };
    if (path->answer_due != NEVER)
        return path->answer_due;
    return path->streak < FIRST_ONES ? 0
                                     : path->heartbeats.requested_at + EXPRESS_HEARTBEAT_INTERVAL;
}

/* Each heartbeat tells the server to use the path, and each answer tells this end. */
static usec_t advance_open(struct client *client, usec_t now)
{
    struct path *path = &client->express.candidate.path;
    path_expire(path, now);
    if (path->misses >= PATH_MISSES_MAX && now - path->missing_since >= TCP_REPAIR_TIME) {
        hang_up(client, "no answer", now);
        return now + 1;
    }
    if (now >= heartbeat_at(path))
        connection_send_heartbeat(&client->connection, path,
                                  (struct heartbeat_payload){.express = true}, now);
    return heartbeat_at(path);
}

void client_express_answered(struct client *client, usec_t now)
{
    connection_set_express(&client->connection, &client->express.candidate.path, now);
}

usec_t client_advance_express(struct client *client, usec_t now)
{
    struct client_express *express = &client->express;
    const struct tcp_route *beside = route_in_use(client);
    const struct demand *demand = &client->failover.demand;
    bool loaded =
        beside && now - demand->since < 2 * DEMAND_INTERVAL &&
        MAX(demand->rate[PATH_OUTBOUND], demand->rate[PATH_INBOUND]) > 2 * SPARSE_BYTES_PER_SECOND;
    if (loaded)
        express->route.needed_at = now;
    if (express->route.state == TCP_ROUTE_IDLE)
        return loaded ? dial_if_due(client, beside, now) : NEVER;

    usec_t end_at = express->route.needed_at + EXPRESS_LINGER;
    if (!beside || beside->flow.socket != express->beside || now >= end_at ||
        express->route.unwanted) {
        hang_up(client, NULL, now);
        return now + 1;
    }
    return earlier(end_at, express->candidate.present ? advance_open(client, now) : NEVER);
}
