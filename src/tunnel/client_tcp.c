/* Has a client's TCP connections opened and closed as multipath/tcp_fallback.c decides, and makes
 * paths of them. */
#include "client_state.h"

#include "dtlsvpn/base/timers.h"

static bool is_listed(const struct tcp_route *route, const struct path_spec *specs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (flow_equal(&specs[i].flow, &route->spec.flow))
            return true;
    return false;
}

void client_set_tcp_routes(struct client *client, const struct path_spec *specs, size_t count,
                           usec_t now)
{
    for (struct tcp_route *each = client->tcp.routes; each < client->tcp.routes + PATHS_MAX;
         each++) {
        if (is_listed(each, specs, count))
            continue;
        if (each->state != TCP_ROUTE_IDLE)
            client->options.hang_up(client->io->context, each->spec.flow.socket);
        *each = (struct tcp_route){0};
    }
    for (size_t i = 0; i < count; i++)
        if (specs[i].flow.transport == TRANSPORT_TCP)
            tcp_fallback_set_route(&client->tcp, &specs[i], now);
}

void client_tcp_opened(struct client *client, uint32_t route_id, const struct flow *flow,
                       usec_t now)
{
    if (route_id & ROUTE_EXPRESS) {
        client_express_opened(client, flow, now);
        return;
    }
    struct tcp_route *route = tcp_fallback_find(&client->tcp, route_id);
    route->state = TCP_ROUTE_OPEN;
    route->changed_at = now;
    route->flow = *flow;
    client_update_paths(client, now);
}

static void end_route(struct client *client, struct tcp_route *route, const char *problem,
                      usec_t now)
{
    bool was_open = route->state == TCP_ROUTE_OPEN;
    struct path_view view = path_view_of(NULL, &route->spec, PATH_DOWN);
    if (was_open)
        view.flow = route->flow;
    if (tcp_route_end(route, problem, now))
        client_notify(client,
                      (struct event){.kind = EVENT_PATH_DOWN, .reason = problem, .path = &view});
    if (was_open)
        client_update_paths(client, now);
}

void client_tcp_closed(struct client *client, uint32_t route_id, const char *problem, usec_t now)
{
    if (route_id & ROUTE_EXPRESS)
        client_express_closed(client, problem, now);
    else
        end_route(client, tcp_fallback_find(&client->tcp, route_id), problem, now);
}

static struct tcp_situation situation_of(const struct client *client, usec_t now)
{
    const struct connector *connector = &client->connector;
    struct tcp_situation situation = {
        .failover = &client->failover,
        .connected = client->connected,
        .silence_max = connector->plan.node != 0 ? NODE_PATIENCE : TCP_SILENCE_MAX,
        .busy = client->connected && client->failover.suspect_since == 0
                    ? liveness_is_busy(&client->connection.liveness, now)
                    : client_is_awaited(client, now),
        .hurry_link = connector_hurry_link(connector, now),
        .connecting_since = later(connector->needed_since, connector->held_until)};
    for (size_t i = 0; i < PATHS_MAX; i++) {
        const struct attempt *attempt = &connector->attempts[i];
        situation.answered_at[i] = attempt->pending ? attempt->pending->answered_at : 0;
        /* Some filters pass the first datagrams of a flow, and no more. */
        situation.reaches_server[i] =
            attempt->rejected || (attempt->failures == 0 && situation.answered_at[i] > 0);
    }
    return situation;
}

usec_t client_advance_tcp(struct client *client, usec_t now)
{
    usec_t deadline = client_advance_express(client, now);
    struct tcp_situation situation = situation_of(client, now);
    for (struct tcp_route *each = client->tcp.routes; each < client->tcp.routes + PATHS_MAX;
         each++) {
        uint32_t id = each->spec.flow.socket;
        enum tcp_action action =
            id != 0 ? tcp_route_decide(each, &situation, &deadline, now) : TCP_KEEP;
        if (action == TCP_DIAL) {
            each->state = TCP_ROUTE_DIALLING;
            struct tcp_dial how = {tcp_route_patience(each, &situation),
                                   client_choose_node(client, each, now),
                                   tcp_route_wants_small_segments(each)};
            client->options.dial(client->io->context, &each->spec, &how);
        } else if (action != TCP_KEEP) {
            client->options.hang_up(client->io->context, id);
            end_route(client, each, action == TCP_GIVE_UP ? "no answer inside TLS" : NULL, now);
            deadline = now + 1; /* the paths have changed */
        }
    }
    return deadline;
}

const char *client_tcp_problem(const struct client *client)
{
    const struct tcp_route *best = NULL;
    for (const struct tcp_route *each = client->tcp.routes; each < client->tcp.routes + PATHS_MAX;
         each++)
        if (each->failures > 0 && (!best || each->spec.rank < best->spec.rank))
            best = each;
    return best ? best->problem : NULL;
}

void client_add_failed_routes(const struct client *client, struct peer_view *view)
{
    for (size_t i = 0; i < PATHS_MAX && client->udp_path_count == 0; i++) {
        const struct tcp_route *route = &client->tcp.routes[i];
        if (route->failures == 0 || route->state == TCP_ROUTE_OPEN)
            continue;
        struct path_view *path = &view->paths[view->path_count++];
        *path = path_view_of(NULL, &route->spec, PATH_DOWN);
        path->outcome =
            strcmp(route->problem, TCP_NO_ANSWER) == 0 ? OUTCOME_SILENCE : OUTCOME_REFUSED;
    }
}
