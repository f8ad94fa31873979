/* Carries out what the failover policy and the probe plan decide, and tells of it. */
#include "client_state.h"

#include "dtlsvpn/multipath/heartbeat_schedule.h"

static size_t place_of(const struct client *client, const struct candidate *candidate)
{
    return (size_t)(candidate - client->failover.candidates);
}

struct path_view client_view_path(const struct client *client, const struct candidate *candidate)
{
    if (!client->connected) {
        bool trying = candidate->offer.carrier &&
                      (client->connector.attempts[place_of(client, candidate)].pending ||
                       client->connector.attempts[place_of(client, candidate)].failures == 0);
        return path_view_of(NULL, &candidate->offer, trying ? PATH_PROBING : PATH_DOWN);
    }
    struct path_view view = path_view_of(&candidate->path, &candidate->offer,
                                         failover_state(&client->failover, candidate));
    if (view.state == PATH_ACTIVE)
        view.loss = acks_loss(&client->connection.acks, view.loss);
    return view;
}

static struct path *path_for_data(const struct failover *failover)
{
    return failover->active && failover->active->offer.carrier ? &failover->active->path : NULL;
}

void client_follow_move(struct client *client, usec_t now)
{
    connection_move(&client->connection, path_for_data(&client->failover),
                    client->failover.move.forced, now);
}

void client_set_paths(struct client *client, const struct offer *offers, size_t count, usec_t now)
{
    failover_offer(&client->failover, offers, count);
    if (client->connected)
        client_steer(client, now); /* the connection may point at a path that is gone */
}

static struct heartbeat_payload payload_for(const struct failover *failover,
                                            const struct candidate *candidate)
{
    return (struct heartbeat_payload){.active = candidate == failover->active,
                                      .forced = failover->move.forced,
                                      .switches = failover->switches,
                                      .link_mtu = candidate->offer.link_mtu};
}

static usec_t probe(struct client *client, struct candidate *candidate, usec_t now)
{
    struct connection *connection = &client->connection;
    struct heartbeat_schedule plan = {&client->failover, &connection->acks,
                                      client->options.keepalive};
    struct heartbeat_payload fields = payload_for(&client->failover, candidate);
    usec_t deadline = heartbeat_schedule_next(&plan, candidate, now);
    if (now >= deadline) {
        connection_send_heartbeat(connection, &candidate->path, fields, now);
        deadline = heartbeat_schedule_next(&plan, candidate, now);
    }
    if (heartbeat_schedule_wants_mtu(&plan, candidate))
        deadline =
            earlier(deadline, connection_search_mtu(connection, &candidate->path, fields, now));
    return deadline;
}

static void tell(const struct client *client, const struct candidate *candidate,
                 enum event_kind kind, const char *reason)
{
    struct path_view view = client_view_path(client, candidate);
    client_notify(client, (struct event){.kind = kind, .reason = reason, .path = &view});
}

static void tell_changes(struct client *client, const struct candidate *candidate)
{
    const struct failover *failover = &client->failover;
    const struct path *path = &candidate->path;
    struct reported_path *reported = &client->reported[place_of(client, candidate)];
    enum path_state state = candidate->offer.carrier ? path_standby_state(path) : PATH_DOWN;
    /* A hiccup of the only path is no news. If it lasts, the stall is. */
    if (state != PATH_PROBING && state != reported->state &&
        !(state == PATH_DOWN && candidate == failover->active && candidate->offer.carrier)) {
        if (state == PATH_DOWN)
            tell(client, candidate, EVENT_PATH_DOWN,
                 candidate->offer.carrier ? "no answer" : "no carrier");
        else if (candidate != failover->active)
            tell(client, candidate, EVENT_PATH_UP, NULL);
        reported->state = state;
    }
    if (path->mtu.settled && path->mtu.mtu != reported->mtu) {
        reported->mtu = path->mtu.mtu;
        tell(client, candidate, EVENT_PATH_MTU, NULL);
    }
}

usec_t client_steer(struct client *client, usec_t now)
{
    struct failover *failover = &client->failover;
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (failover->candidates[i].present)
            path_expire(&failover->candidates[i].path, now);

    if (failover_decide(failover, &client->connection.acks, now)) {
        if (!client->connection.features.cid && failover->move.cause != CAUSE_NONE) {
            client_disconnect(client, "the path is lost, and this server cannot follow to another");
            return NEVER;
        }
        client_follow_move(client, now);
    }
    client->connection.path = path_for_data(failover);

    usec_t deadline = NEVER;
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &failover->candidates[i];
        if (each->present) {
            deadline = earlier(deadline, probe(client, each, now));
            tell_changes(client, each);
            if (path_has_gso_news(&each->path))
                tell(client, each, EVENT_OFFLOAD_OFF, NULL);
        } else {
            client->reported[i] = (struct reported_path){0};
        }
    }
    return deadline;
}

void client_take_answer(struct client *client, const struct heartbeat_payload *echo, usec_t now)
{
    struct failover *failover = &client->failover;
    struct candidate *asked = failover_find(failover, echo->path);
    if (!connection_take_answer(&client->connection, asked ? &asked->path : NULL, echo, now) ||
        !failover_confirm(failover, echo) || failover->move.cause == CAUSE_NONE)
        return;
    const struct move *move = &failover->move;
    struct path_view from = path_view_of(NULL, &move->from, PATH_DOWN);
    client->counts.handovers++;
    client_notify(client, (struct event){.kind = EVENT_HANDOVER,
                                         .from = &from,
                                         .cause = move->cause,
                                         .detection = move->detection,
                                         .verification = now - move->at});
}

void client_hint_refused(struct client *client, uint32_t socket)
{
    const struct candidate *candidate = failover_find(&client->failover, socket);
    if (candidate)
        client->connector.attempts[place_of(client, candidate)].port_closed = true;
}

void client_hint_mtu(struct client *client, uint32_t socket, uint16_t mtu, usec_t now)
{
    struct candidate *candidate = failover_find(&client->failover, socket);
    if (candidate)
        mtu_search_hint(&candidate->path.mtu, mtu, now);
}
