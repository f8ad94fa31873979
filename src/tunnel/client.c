/* The client's states: connecting, up, stalled, and starting over. */
#include "client_state.h"
#include "rekey.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ip.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

struct client *client_new(const struct tunnel_io *io, const struct client_options *options)
{
    struct client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->io = io;
    client->options = *options;
    client->options.keepalive = earlier(options->keepalive, options->peer_timeout / 2);
    client->state = PEER_CONNECTING;
    client->buffers.budget.left = CLIENT_BUFFERS_SIZE;
    struct layered_handshake_plan *plan = &client->connector.plan;
    *plan = (struct layered_handshake_plan){.io = io,
                                            .layers = options->layers,
                                            .rotation = &client->learned,
                                            .server = options->server};
    if (options->learned)
        client->learned = *options->learned;
    client->fetch.stored_rotation = client->learned.id;
    random_fill(&io->random, &plan->instance, sizeof plan->instance);
    return client;
}

void client_free(struct client *client)
{
    if (!client)
        return;
    client_close(client, "the client is stopping");
    connector_reset(&client->connector);
    prefix_table_free(client->remote_networks);
    prefix_table_free(client->own_routes);
    crl_fetch_clear(&client->crl_fetch);
    explicit_bzero(&client->learned, sizeof client->learned);
    free(client);
}

void client_notify(const struct client *client, struct event event)
{
    struct path_view active;
    if (!event.path && client->connected && client->failover.active) {
        active = client_view_path(client, client->failover.active);
        event.path = &active;
    }
    event.peer = SERVER_PEER_NAME;
    client->io->notify(client->io->context, &event);
}

void client_mark_up(struct client *client)
{
    if (client->state != PEER_CONNECTING)
        return;
    client->state = PEER_UP;
    client_notify(client,
                  (struct event){.kind = EVENT_CONNECTED,
                                 .post_quantum = connection_post_quantum(&client->connection),
                                 .node = client->connector.plan.node});
}

bool client_is_awaited(const struct client *client, usec_t now)
{
    return client->last_packet_at > 0 && now - client->last_packet_at < CONNECT_BUSY_TIME;
}

void client_hurry(struct client *client, const char *link, usec_t until)
{
    snprintf(client->connector.hurry_link, sizeof client->connector.hurry_link, "%s", link);
    client->connector.hurry_until = until;
}

static void end_connection(struct client *client)
{
    client->counts.rx_bytes += client->connection.rx_bytes;
    client->counts.tx_bytes += client->connection.tx_bytes;
    client->heard_at = client->connection.heard_at;
    client->ids = connection_next_ids(&client->connection);
    connection_clear(&client->connection);
    client->connected = false;
}

void client_disconnect(struct client *client, const char *reason)
{
    if (!client->connected)
        return;
    client_notify(client, (struct event){.kind = EVENT_DISCONNECTED, .reason = reason});
    end_connection(client);
    bool came_up = client->state != PEER_CONNECTING;
    client->state = PEER_CONNECTING;
    /* Connections that keep ending before they are of use must not cause a storm of handshakes. */
    client->early_disconnects = came_up ? 0 : client->early_disconnects + 1;
    connector_hold(&client->connector, client->keyed_at, client->early_disconnects, reason);
}

void client_close(struct client *client, const char *reason)
{
    if (client->connected)
        connection_send_alert(&client->connection, ALERT_CLOSE_NOTIFY);
    client_disconnect(client, reason);
}

void client_check_server(struct client *client)
{
    const char *reason = client->connected ? keyring_distrust_reason(&client->connection.keys,
                                                                     &client->options.layers)
                                           : NULL;
    if (reason)
        client_close(client, reason);
}

void client_back_off(struct client *client, usec_t now)
{
    if (now - client->replaced_at > REPLACED_PAUSE_RESET)
        client->replacements = 0;
    client->replaced_at = now;
    usec_t pause = backoff(REPLACED_PAUSE_FIRST, client->replacements++, REPLACED_PAUSE_MAX);
    char reason[sizeof client->connector.problem];
    snprintf(reason, sizeof reason,
             "another machine has connected with this profile, so this one pauses for %u s; "
             "give each machine its own profile with `dtlsvpn add` on the server",
             (unsigned)(pause / SECOND));
    client_disconnect(client, reason);
    connector_reset(&client->connector); /* a rekey under way would take the tunnel back */
    connector_hold(&client->connector, now + pause, 0, reason);
}

void client_send(struct client *client, struct bytes packet, const struct offload *offload,
                 usec_t now)
{
    struct ip_ends ends;
    if (!ip_read_ends(packet, &ends)) {
        count_drop(client->io, DROP_BAD_PACKET);
    } else if (!client_reaches(client, &ends.destination)) {
        count_drop(client->io, DROP_NO_ROUTE);
    } else {
        client->last_packet_at = now;
        client->connection.rate = client->rate;
        if (client->connected)
            connection_send_packet(&client->connection, packet, offload, now);
        else
            count_drop(client->io, DROP_NOT_CONNECTED);
    }
}

void client_finish_job(struct job *job, usec_t now)
{
    layered_handshake_finish_job(job, now); /* client_advance() sees what has come of it */
}

static enum peer_kind kind_of(const struct features *features)
{
    if (features->tunnel_version > 0)
        return PEER_OURS;
    return features->peer_answers ? PEER_STANDARD : PEER_NO_HEARTBEATS;
}

static void take_keys(struct client *client, const struct connector_result *result, bool rekey,
                      usec_t now)
{
    struct connection *connection = &client->connection;
    struct features features = stack_features(result->stack);
    if (client->connected && stack_node(result->stack) != client->connector.plan.node) {
        connection_send_alert(connection, ALERT_CLOSE_NOTIFY);
        end_connection(client); /* the tunnel goes on, so this is no event */
    }
    client_take_node(client, stack_node(result->stack));
    bool continues = client->connected && rekey_is_possible(connection, &features);
    if (continues) {
        rekey_client_add_keys(connection, result->stack, now);
    } else {
        client_disconnect(client, "a new handshake has replaced this connection");
        connection_init(connection, client->io, &client->buffers, result->stack, client->ids, now);
        client->express.candidate.path.space = (struct path_space){0};
        client->connected = true;
    }
    const struct features *outermost = &result->stack->sessions[0]->features;
    client->connector.plan.clear_instance =
        outermost->tunnel_version < TUNNEL_VERSION_KEY_EXCHANGE ? outermost->instance : 0;
    client->keyed_at = now;
    client->counts.handshakes++;
    client_start_bond(client);

    if (continues && rekey) {
        client_notify(client, (struct event){.kind = EVENT_KEYS_RENEWED});
    } else {
        client->futile_handshakes =
            continues && client->state == PEER_CONNECTING ? client->futile_handshakes + 1 : 0;
        client->state = PEER_CONNECTING;
        failover_start(&client->failover, result->candidate, kind_of(&features), now);
        client_follow_move(client, now);
    }
    client_follow_handshake(client);
    if (features.tunnel_version > 0)
        settings_client_start(&client->fetch);
    else
        client_mark_up(client);
}

static usec_t check_timeouts(struct client *client, usec_t now)
{
    assert(client->connected);
    const struct connection *connection = &client->connection;
    usec_t dead_at = connection->features.peer_answers
                         ? connection->heard_at + client->options.peer_timeout
                         : NEVER;
    usec_t stale_at = rekey_client_deadline(client);
    if (now >= dead_at)
        client_disconnect(client, "the server no longer answers");
    else if (now >= stale_at || stack_key_usage(connection->keys.sending) == KEY_USAGE_EXHAUSTED)
        client_disconnect(client, "the keys are used up, and could not be renewed");
    return client->connected ? earlier(dead_at, stale_at) : NEVER;
}

static usec_t stall_at(const struct client *client)
{
    usec_t since = client->failover.suspect_since;
    return since > 0 ? since + STALL_TIME : NEVER;
}

/* A server that has restarted around a rekey answers heartbeats under the new keys, but sends no
 * data until a request for settings gets through. */
static bool seems_not_promoted(const struct client *client)
{
    return client->fetch.requesting && client->fetch.requests >= STALL_SETTINGS_REQUESTS &&
           client->connection.liveness.arrived_at <= client->keyed_at;
}

static void update_stalled(struct client *client, usec_t now)
{
    bool stalled = now >= stall_at(client) || seems_not_promoted(client);
    if (client->state == (stalled ? PEER_UP : PEER_STALLED)) {
        client->state = stalled ? PEER_STALLED : PEER_UP;
        client_notify(client, (struct event){.kind = stalled ? EVENT_STALLED : EVENT_RESUMED});
    }
}

static usec_t advance_connection(struct client *client, usec_t now)
{
    usec_t deadline = client->connected ? check_timeouts(client, now) : NEVER;
    if (client->connected)
        deadline = earlier(deadline, client_advance_paths(client, now));
    if (!client->connected)
        return NEVER;
    deadline = earlier(deadline, settings_client_advance(&client->fetch, &client->connection, now));
    deadline = earlier(deadline, crl_fetch_advance(&client->crl_fetch, &client->connection, now));
    update_stalled(client, now);
    deadline = earlier(deadline, connection_advance(&client->connection, now));
    connection_deliver_released(&client->connection, client_handle_packet, client, now);
    usec_t rekey_at = rekey_client_due_at(client);
    deadline = earlier(deadline, now < rekey_at ? rekey_at : NEVER);
    return earlier(deadline, now < stall_at(client) ? stall_at(client) : NEVER);
}

static enum connector_mode connector_mode(const struct client *client, usec_t now)
{
    if (!client->connected)
        return CONNECTOR_CONNECT;
    if (now >= stall_at(client))
        return CONNECTOR_RECOVER;
    return rekey_client_is_due(client, now) || client->connector.leaves_node ? CONNECTOR_REKEY
                                                                             : CONNECTOR_IDLE;
}

/* A NAT or a firewall may have begun to block our port, or the server may have moved. If handshakes
 * succeed but nothing else arrives, the server has bound our path to someone who relays its
 * challenges. A new socket is a new path, which that one would have to win again. */
static usec_t refresh_if_stuck(struct client *client, enum connector_mode mode, usec_t now)
{
    if (client->futile_handshakes >= SOCKET_REFRESH_HANDSHAKES) {
        client->futile_handshakes = 0;
        client->options.refresh(client->io->context);
    }
    if (mode != CONNECTOR_CONNECT && mode != CONNECTOR_RECOVER) {
        client->refresh_at = 0;
        client->refreshes = 0;
        return NEVER;
    }
    if (client->refresh_at == 0 ||
        (now >= client->refresh_at && connector_is_answered(&client->connector))) {
        client->refresh_at = now + SOCKET_REFRESH_FIRST;
    } else if (now >= client->refresh_at) {
        client->options.refresh(client->io->context);
        client->refresh_at =
            now + backoff(SOCKET_REFRESH_FIRST, ++client->refreshes, SOCKET_REFRESH_MAX);
    }
    return client->refresh_at;
}

/* A server that has forgotten the connection starts beyond any id that it may have used in it. */
static struct packet_ids ids_for_hello(const struct client *client)
{
    struct packet_ids ids =
        client->connected ? connection_next_ids(&client->connection) : client->ids;
    ids.to_client = (ids.to_client + (PACKET_ID_MASK + 1) / 4) & PACKET_ID_MASK;
    return ids;
}

usec_t client_advance(struct client *client, usec_t now)
{
    usec_t deadline = advance_connection(client, now);
    enum connector_mode mode = connector_mode(client, now);
    client->connector.plan.first_ids = ids_for_hello(client);
    struct connector_result result = connector_advance(&client->connector, &client->failover, mode,
                                                       client_is_awaited(client, now), now);
    if (result.stack) {
        take_keys(client, &result, mode == CONNECTOR_REKEY, now);
        deadline = advance_connection(client, now);
        mode = connector_mode(client, now);
    }
    deadline = earlier(deadline, result.deadline);
    deadline = earlier(deadline, client_advance_tcp(client, now));
    return earlier(deadline, refresh_if_stuck(client, mode, now));
}

void client_describe(const struct client *client, struct peer_view *view)
{
    *view = (struct peer_view){.name = SERVER_PEER_NAME,
                               .state = client->state,
                               .counts = client->counts,
                               .heard_at = client->heard_at,
                               .rate = client->rate,
                               .address_count = client->server_address_count};
    if (client->state != PEER_UP && client->connector.problem[0] != '\0')
        view->problem = client->connector.problem;
    if (client->state != PEER_UP && !connector_is_rejected(&client->connector))
        view->tcp_problem = client_tcp_problem(client);
    memcpy(view->addresses, client->server_addresses, sizeof view->addresses);
    if (client->connected)
        connection_describe(&client->connection, view);
    for (size_t i = 0; i < PATHS_MAX; i++) {
        const struct candidate *each = &client->failover.candidates[i];
        if (each->present) {
            assert(each->order < COUNT_OF(view->paths));
            view->paths[each->order] = client_view_path(client, each);
            const struct attempt *attempt = &client->connector.attempts[i];
            view->paths[each->order].outcome = attempt->pending && attempt->pending->answered_at > 0
                                                   ? OUTCOME_ANSWERED
                                                   : attempt->outcome;
            view->path_count++;
        }
    }
}
