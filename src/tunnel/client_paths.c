/* Drives a client's paths: carries out failovers, sends the heartbeats and MTU probes that are due,
 * and reports changes as events. */
#include "client_state.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/heartbeat_schedule.h"

#include <assert.h>
#include <stdio.h>

static size_t index_of(const struct client *client, const struct candidate *candidate)
{
    return (size_t)(candidate - client->failover.candidates);
}

static struct heartbeat_schedule schedule_of(const struct client *client)
{
    return (struct heartbeat_schedule){&client->failover, &client->connection.liveness,
                                       client->options.keepalive,
                                       connection_has_nat_probes(&client->connection)};
}

struct path_view client_view_path(const struct client *client, const struct candidate *candidate)
{
    if (!client->connected) {
        bool trying = candidate->spec.carrier &&
                      (client->connector.attempts[index_of(client, candidate)].pending ||
                       client->connector.attempts[index_of(client, candidate)].failures == 0);
        return path_view_of(NULL, &candidate->spec, trying ? PATH_PROBING : PATH_DOWN);
    }
    struct path_view view = path_view_of(&candidate->path, &candidate->spec,
                                         failover_state(&client->failover, candidate));
    struct heartbeat_schedule schedule = schedule_of(client);
    view.keepalive = heartbeat_schedule_keepalive(&schedule, candidate);
    return view;
}

static struct path *path_for_data(const struct failover *failover)
{
    return failover->active && failover->active->spec.carrier ? &failover->active->path : NULL;
}

void client_follow_move(struct client *client, usec_t now)
{
    client_update_bond(client, now);
    connection_move(&client->connection, path_for_data(&client->failover),
                    client->failover.move.forced, now);
}

static void notify_path(const struct client *client, const struct candidate *candidate,
                        enum event_kind kind, const char *reason)
{
    struct path_view view = client_view_path(client, candidate);
    client_notify(client, (struct event){.kind = kind, .reason = reason, .path = &view});
}

/* No handover says so, since the other links carry on. */
static void notify_gone(const struct client *client, const struct candidate *candidate,
                        const struct path_spec *specs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(specs[i].link, candidate->spec.link) == 0)
            return;
    struct path_view view = path_view_of(&candidate->path, &candidate->spec, PATH_DOWN);
    client_notify(client,
                  (struct event){.kind = EVENT_PATH_DOWN, .reason = "link gone", .path = &view});
}

void client_update_paths(struct client *client, usec_t now)
{
    struct path_spec specs[PATHS_MAX];
    memcpy(specs, client->udp_paths, sizeof specs);
    size_t count = tcp_fallback_add_paths(&client->tcp, specs, client->udp_path_count);
    for (size_t i = 0; client->connected && i < PATHS_MAX; i++)
        if (client->failover.candidates[i].bonded)
            notify_gone(client, &client->failover.candidates[i], specs, count);
    failover_set_paths(&client->failover, specs, count);
    if (client->connected)
        client_advance_paths(client, now); /* the connection may point at a path that is gone */
}

void client_set_paths(struct client *client, const struct path_spec *specs, size_t count,
                      usec_t now)
{
    client->udp_path_count = 0;
    for (size_t i = 0; i < count && client->udp_path_count < PATHS_MAX; i++)
        if (specs[i].flow.transport == TRANSPORT_UDP)
            client->udp_paths[client->udp_path_count++] = specs[i];
    client_set_tcp_routes(client, specs, count, now);
    client_update_paths(client, now);
}

static struct heartbeat_payload payload_for(const struct failover *failover,
                                            const struct candidate *candidate)
{
    return (struct heartbeat_payload){.active = candidate == failover->active,
                                      .forced = failover->move.forced,
                                      .switches = failover->switches,
                                      .link_mtu = candidate->spec.link_mtu};
}

static usec_t send_due_trains(struct client *client, const struct heartbeat_schedule *schedule,
                              struct candidate *candidate, usec_t now)
{
    usec_t deadline = NEVER;
    for (enum path_direction way = 0; way < PATH_DIRECTIONS; way++) {
        if (now >= heartbeat_schedule_next_train(schedule, candidate, way, now)) {
            struct message message = {MESSAGE_CAPACITY_PROBE,
                                      .probe =
                                          capacity_train_start(&candidate->trains[way], way, now)};
            for (size_t i = 0; i < CAPACITY_PROBE_TRAIN; i++, message.probe.serial++)
                connection_send_message(&client->connection, &candidate->path, &message);
        }
        deadline = earlier(deadline, heartbeat_schedule_next_train(schedule, candidate, way, now));
    }
    return deadline;
}

static usec_t next_heartbeat(const struct client *client, const struct heartbeat_schedule *schedule,
                             const struct candidate *candidate, usec_t now)
{
    const struct path *path = &candidate->path;
    const char *hurry_link = connector_hurry_link(&client->connector, now);
    usec_t at = heartbeat_schedule_next(schedule, candidate, now);
    /* The server can send here only under keys that it has heard here. */
    if (candidate->bonded && at != NEVER && path->heartbeats.requested_at < client->keyed_at)
        return now;
    bool hurried = hurry_link && strcmp(hurry_link, candidate->spec.link) == 0 && at != NEVER &&
                   path->misses > 0 && path->answer_due == NEVER;
    return hurried ? earlier(at, path->heartbeats.requested_at + HURRY_INTERVAL) : at;
}

static usec_t send_due_heartbeats(struct client *client, struct candidate *candidate, usec_t now)
{
    struct connection *connection = &client->connection;
    struct heartbeat_schedule schedule = schedule_of(client);
    struct heartbeat_payload fields = payload_for(&client->failover, candidate);
    fields.nat_silence = heartbeat_schedule_adapt(&schedule, candidate, now);
    usec_t deadline = next_heartbeat(client, &schedule, candidate, now);
    if (now >= deadline) {
        connection_send_heartbeat(connection, &candidate->path, fields, now);
        deadline = next_heartbeat(client, &schedule, candidate, now);
    }
    if (heartbeat_schedule_wants_mtu(&schedule, candidate))
        deadline =
            earlier(deadline, connection_search_mtu(connection, &candidate->path, fields, now));
    if (connection_has_acks(connection))
        deadline = earlier(deadline, send_due_trains(client, &schedule, candidate, now));
    return deadline;
}

static void notify_changes(struct client *client, const struct candidate *candidate)
{
    const struct failover *failover = &client->failover;
    const struct path *path = &candidate->path;
    struct reported_path *reported = &client->reported[index_of(client, candidate)];
    enum path_state state = candidate->spec.carrier ? path_standby_state(path) : PATH_DOWN;
    if (candidate->bonded && state == PATH_DOWN) /* it may only have stalled */
        state = PATH_PROBING;
    /* Misses on the active path are not reported as such. If they last, the stall is. */
    if (state != PATH_PROBING && state != reported->state &&
        !(state == PATH_DOWN && candidate == failover->active && candidate->spec.carrier)) {
        if (state == PATH_DOWN)
            notify_path(client, candidate, EVENT_PATH_DOWN,
                        candidate->spec.carrier ? "no answer" : "no carrier");
        else if (candidate != failover->active)
            notify_path(client, candidate, EVENT_PATH_UP, NULL);
        reported->state = state;
    }
    if (path->mtu.settled && path->mtu.mtu != reported->mtu) {
        reported->mtu = path->mtu.mtu;
        notify_path(client, candidate, EVENT_PATH_MTU, NULL);
    }
    if (path->keepalive.shortened != reported->keepalive) {
        reported->keepalive = path->keepalive.shortened;
        notify_path(client, candidate, EVENT_PATH_KEEPALIVE,
                    reported->keepalive > 0 ? "a NAT or firewall forgets it soon after that"
                                            : NULL);
    }
}

usec_t client_advance_paths(struct client *client, usec_t now)
{
    assert(client->connected);
    struct failover *failover = &client->failover;
    for (size_t i = 0; i < PATHS_MAX; i++)
        if (failover->candidates[i].present)
            path_expire(&failover->candidates[i].path, now);

    if (failover_decide(failover, now)) {
        if (!client->connection.features.cid && failover->move.cause != CAUSE_NONE) {
            client_disconnect(
                client,
                "the path is lost, and this server lacks the Connection IDs to move to another");
            return NEVER;
        }
        client_follow_move(client, now);
    }
    client_update_bond(client, now);
    if (client->connection.path != path_for_data(failover))
        connection_move(&client->connection, path_for_data(failover), true, now);

    usec_t deadline = client_advance_spaces(client, now);
    deadline = earlier(deadline, client_announce_bond(client, now));
    for (size_t i = 0; i < PATHS_MAX; i++) {
        struct candidate *each = &failover->candidates[i];
        if (each->present) {
            deadline = earlier(deadline, send_due_heartbeats(client, each, now));
            notify_changes(client, each);
            if (path_take_gso_event(&each->path))
                notify_path(client, each, EVENT_OFFLOAD_OFF, NULL);
        } else {
            client->reported[i] = (struct reported_path){0};
        }
    }
    return deadline;
}

/* Writes the rate of a path that was left for being slow. NULL if that is no longer known. */
static const char *describe_fade(const struct path *path, char *text, size_t size)
{
    for (enum path_direction way = 0; way < PATH_DIRECTIONS; way++) {
        if (path->quality[way].slow_since > 0) {
            snprintf(text, size, "%.2f Mbit/s %s the server", path->quality[way].capacity * 8 / 1e6,
                     way == PATH_OUTBOUND ? "to" : "from");
            return text;
        }
    }
    return NULL;
}

static void notify_handover(struct client *client, usec_t now)
{
    const struct move *move = &client->failover.move;
    const struct candidate *left = failover_find(&client->failover, move->from.flow.socket);
    struct path_view from = path_view_of(left ? &left->path : NULL, &move->from, PATH_DOWN);
    char text[48];
    const char *rate = left && move->cause == CAUSE_TOO_SLOW
                           ? describe_fade(&left->path, text, sizeof text)
                           : NULL;
    client_notify(client, (struct event){.kind = EVENT_HANDOVER,
                                         .reason = rate,
                                         .from = &from,
                                         .cause = move->cause,
                                         .detection = move->detection,
                                         .verification = now - move->at});
}

void client_handle_answer(struct client *client, const struct heartbeat_payload *echo, usec_t now)
{
    struct failover *failover = &client->failover;
    struct candidate *candidate = client_find_path(client, echo->path);
    if (!connection_handle_answer(&client->connection, candidate ? &candidate->path : NULL, echo,
                                  now))
        return;
    if (candidate == &client->express.candidate)
        client_express_answered(client, now);
    if (candidate && candidate->bonded && echo->probe_size == 0 && candidate->path.streak == 1)
        client_hurry_bond(client, now);
    if (!failover_confirm(failover, echo) || failover->move.cause == CAUSE_NONE)
        return;
    if (failover->move.within_bond) /* the loss of the other path is an event of its own */
        return;
    client->counts.handovers++;
    notify_handover(client, now);
}

void client_handle_capacity_answer(struct client *client, struct candidate *from,
                                   const struct capacity_probe *answer, usec_t now)
{
    size_t size = path_header_size(&from->path) +
                  stack_overhead(client->connection.keys.sending, 1) + CAPACITY_PROBE_OVERHEAD +
                  CAPACITY_PROBE_PADDING;
    for (enum path_direction way = 0; way < PATH_DIRECTIONS; way++)
        capacity_train_answered(&from->trains[way], way, &from->path, answer, size, now);
}

void client_hint_refused(struct client *client, uint32_t socket)
{
    const struct candidate *candidate = failover_find(&client->failover, socket);
    if (candidate)
        client->connector.attempts[index_of(client, candidate)].port_closed = true;
}

void client_hint_mtu(struct client *client, uint32_t socket, uint16_t mtu, usec_t now)
{
    struct candidate *candidate = failover_find(&client->failover, socket);
    if (candidate)
        mtu_search_hint(&candidate->path.mtu, mtu, now);
}
