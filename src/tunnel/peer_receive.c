/* What a peer does with each record, and with the address that it came from. */
#include "peer.h"

#include "access_control.h"
#include "crl_transfer.h"
#include "rekey.h"

#include "dtlsvpn/packet/ip.h"

/* If the old client has merely restarted, nobody is there to hear this. */
static void replace(struct peer *old, const struct peer *successor)
{
    struct connection *connection = &old->connection;
    if (!connection_is_ours(connection))
        connection_send_alert(connection, ALERT_CLOSE_NOTIFY);
    else if (connection->features.instance != successor->connection.features.instance)
        connection_send_notice(connection, MESSAGE_REPLACED);
    peer_end(old, "a newer connection with the same key takes its place");
}

/* A later handshake replaces an earlier one, never the reverse. */
static bool promote_to_tunnel(struct peer *peer)
{
    struct account_state *state = &peer->account->state;
    if (state->tunnel == peer)
        return true;
    if (peer->serial < state->newest_tunnel_serial) {
        count_drop(peer->core->io, DROP_UNEXPECTED);
        peer->outdated = true;
        return false;
    }
    if (state->tunnel)
        replace(state->tunnel, peer);
    state->tunnel = peer;
    peer->core->tunnels++;
    if (peer->core->draining && stack_node(peer->connection.keys.sending) != 0)
        peer->send_away_at = peer->connection.heard_at;
    peer->connection.holds_nothing = false;
    state->newest_tunnel_serial = peer->serial;
    state->counts.handshakes++;
    peer_notify(peer, (struct event){.kind = EVENT_CONNECTED,
                                     .post_quantum = connection_post_quantum(&peer->connection)});
    return true;
}

/* Between clients the server is a switch, so the setting holds whether or not the host forwards. */
static void forward_packet(const struct peer *peer, struct span packet,
                           const struct ip_address *destination, usec_t now)
{
    struct server_core *core = peer->core;
    struct account *to = server_core_owner(core, destination);
    if (to == peer->account) /* it could go round for ever */
        count_drop(core->io, DROP_NO_ROUTE);
    else if (to && !core->registry->client_to_client)
        count_drop(core->io, DROP_CLIENT_TO_CLIENT);
    else if (to && core->node == 0) /* in a cluster, only the routes say where it is */
        account_send(core, to, span_bytes(packet), &(struct offload){0}, now);
    else
        core->io->deliver(core->io->context, packet);
}

void peer_handle_packet(void *owner, struct span packet, uint8_t ecn, usec_t now)
{
    struct peer *peer = owner;
    struct ip_ends ends;
    if (!ip_read_ends(span_bytes(packet), &ends))
        count_drop(peer->core->io, DROP_BAD_PACKET);
    else if (server_core_owner(peer->core, &ends.source) != peer->account)
        count_drop(peer->core->io, DROP_SPOOFED_SOURCE);
    else if (promote_to_tunnel(peer) && connection_admit(&peer->connection, packet, ecn) &&
             access_admit(peer, span_bytes(packet), now) && access_police(peer, packet.size, now))
        forward_packet(peer, packet, &ends.destination, now);
}

static void handle_packet(struct peer *peer, const struct arrival *arrival, uint8_t ecn, usec_t now)
{
    peer_handle_packet(peer, arrival->packet, ecn, now);
    if (arrival->transient)
        peer->core->io->flush(peer->core->io->context);
    connection_deliver_released(&peer->connection, peer_handle_packet, peer, now);
}

static void answer_capacity_probe(struct peer *peer, struct client_address *from,
                                  const struct message *message, usec_t now)
{
    struct message answer = {MESSAGE_CAPACITY_ANSWER, .probe = {.serial = message->probe.serial,
                                                                .arrival = (uint32_t)now,
                                                                .padding = message->probe.wanted}};
    if (message->type == MESSAGE_CAPACITY_PROBE && from)
        connection_send_message(&peer->connection, &from->path, &answer);
    else
        count_drop(peer->core->io, DROP_UNEXPECTED);
}

static void note_stored_rotation(const struct peer *peer, uint32_t stored)
{
    struct account_state *state = &peer->account->state;
    uint32_t id = peer->core->registry->rotation.id;
    bool is_news = state->asked_rotation != id || state->stored_rotation != stored;
    state->asked_rotation = id;
    state->stored_rotation = stored;
    if (id != 0 && (is_news || !peer->has_settings))
        peer->core->note_rotation(peer->core->io->context, peer->account->name, id, stored == id);
    if (id != 0 && is_news && stored == id)
        peer_notify(peer,
                    (struct event){.kind = EVENT_ROTATION,
                                   .reason = "it has learned what `dtlsvpn rotate` announces"});
}

static void handle_settings_request(struct peer *peer, const struct message *message, usec_t now)
{
    if (!promote_to_tunnel(peer))
        return;
    const struct account *account = peer->account;
    const struct chunk *had = &message->chunk;
    bool current =
        had->generation == account->state.generation && had->offset <= account->settings.size;
    note_stored_rotation(peer, had->stored_rotation);
    peer->has_settings = true;
    peer->generation = current && had->offset == account->settings.size
                           ? had->generation
                           : account->state.generation - 1;
    peer->pushes = 0;
    peer_send_settings(peer, current ? had->offset : 0, now);
    if (peer->generation == account->state.generation)
        peer->push_at = 0;
}

static void handle_message(struct peer *peer, const struct message *message, usec_t now)
{
    if (message->type == MESSAGE_SETTINGS_WANTED)
        handle_settings_request(peer, message, now);
    else if (message->type != MESSAGE_CRL_WANTED ||
             !crl_send_chunk(&peer->connection, &peer->core->layers, &message->chunk))
        count_drop(peer->core->io, DROP_UNEXPECTED);
}

static bool read_payload(const struct peer *peer, const struct arrival *arrival,
                         struct heartbeat_payload *fields)
{
    return arrival->kind == ARRIVAL_REQUEST && connection_is_ours(&peer->connection) &&
           heartbeat_payload_read(arrival->payload, fields) && fields->path != 0;
}

/* If this was a raced copy, the real request has been dropped as a replay. So the path's own
 * address gets the answer too. */
static void answer_request(struct peer *peer, struct client_address *from,
                           const struct arrival *arrival, usec_t now)
{
    struct heartbeat_payload fields;
    bool has_path_id = read_payload(peer, arrival, &fields);
    /* The client is about to move here, and a new TCP connection is too slow for what it has only
     * missed the acks of. */
    if (path_is_tcp(&from->path) && !from->path.verified)
        connection_repeat_acks_on(&peer->connection, &from->path, now);
    if (!has_path_id || path_validation_may_answer(&peer->validation, from, &fields))
        connection_answer_heartbeat(&peer->connection, &from->path, arrival->payload);
    struct client_address *bound =
        has_path_id ? path_validation_bound(&peer->validation, fields.path) : NULL;
    if (bound == from && fields.express && path_is_tcp(&from->path))
        connection_set_express(&peer->connection, &from->path, now);
    if (bound && bound != from)
        connection_answer_heartbeat(&peer->connection, &bound->path, arrival->payload);
}

/* A challenge that others have overtaken claims no path, but is still owed its response. */
static void answer_challenge(struct peer *peer, struct client_address *from,
                             const struct flow *flow, const struct number_space *space,
                             const struct record *record, uint64_t cookie, usec_t now)
{
    struct path unknown = {.flow = *flow};
    connection_follow_space(&peer->connection, &unknown, space);
    path_heard(&unknown, record->whole.size, now);
    connection_send_routability(&peer->connection, from ? &from->path : &unknown, PATH_RESPONSE,
                                cookie);
}

static struct path *answered_path(const struct connection *connection,
                                  const struct heartbeat_payload *echo)
{
    struct path_set set = connection_data_paths(connection);
    for (size_t i = 0; i < set.count; i++)
        if (set.paths[i]->id == echo->path)
            return set.paths[i];
    return connection->path;
}

/* In a bond, a record's number space says which path it has taken. */
static struct client_address *track_bonded_source(struct peer *peer, struct client_address *known,
                                                  const struct flow *flow, const struct path *path,
                                                  usec_t now)
{
    struct heartbeat_payload fields = {.path = path->id, .link_mtu = path->mtu.ceiling};
    return known && known->bound ? known
                                 : path_validation_claim(&peer->validation, flow, &fields, now);
}

/* Finds or adds the record's source address, if the record may claim a path. */
static struct client_address *track_source(struct peer *peer, struct client_address *known,
                                           const struct flow *flow,
                                           const struct number_space *space,
                                           const struct arrival *arrival, usec_t now)
{
    struct heartbeat_payload fields;
    bool has_path_id = read_payload(peer, arrival, &fields);
    bool answers =
        arrival->kind == ARRIVAL_ROUTABILITY && arrival->routability.type != PATH_CHALLENGE;
    if (!has_path_id && (!arrival->newest || answers))
        return known;
    const struct path *bonded = connection_bonded_path_of(&peer->connection, space);
    if (!has_path_id && bonded && bonded->id != peer->validation.chosen_path && bonded->id != 0)
        return track_bonded_source(peer, known, flow, bonded, now);

    struct client_address *address = known;
    if (has_path_id || known != peer->validation.active)
        address = path_validation_claim(&peer->validation, flow, has_path_id ? &fields : NULL, now);
    else if (arrival->kind != ARRIVAL_ANSWER)
        peer->validation.latest = known;
    if (!peer->validation.can_verify)
        peer->connection.mirror =
            address && address != peer->validation.active ? &address->path : NULL;
    return address;
}

/* A path id stands for one socket. So a heartbeat also gives a space to the path's bound address if
 * that has none left, and lets it be challenged before it is replaced. */
static void follow_space(struct peer *peer, struct client_address *from,
                         const struct number_space *space, const struct arrival *arrival)
{
    connection_follow_space(&peer->connection, &from->path, space);
    struct heartbeat_payload fields;
    if (!read_payload(peer, arrival, &fields))
        return;
    from->named_path = fields.path;
    struct client_address *bound = path_validation_bound(&peer->validation, fields.path);
    if (bound && bound->named_path == fields.path &&
        !connection_space_for(&peer->connection, &bound->path))
        connection_follow_space(&peer->connection, &bound->path, space);
}

static void handle_spaces(struct peer *peer, struct client_address *from,
                          struct number_spaces *pool, const struct message *message)
{
    if (message->type != MESSAGE_SPACES) {
        count_drop(peer->core->io, DROP_UNEXPECTED);
        return;
    }
    number_spaces_advance(pool, message->highest_space);
    const struct number_space *back =
        from ? connection_space_for(&peer->connection, &from->path) : NULL;
    if (back && back->pool == pool)
        connection_send_message(
            &peer->connection, &from->path,
            &(struct message){MESSAGE_SPACES_ACK, .highest_space = message->highest_space});
}

void peer_receive(struct peer *peer, struct number_space *space, const struct flow *flow,
                  const struct record *record, uint8_t ecn, usec_t now)
{
    struct connection *connection = &peer->connection;
    struct client_address *from = path_validation_find(&peer->validation, flow);
    struct arrival arrival;
    if (!connection_receive(connection, space, record, from ? &from->path : NULL, ecn, &arrival,
                            now))
        return;
    if (arrival.kind == ARRIVAL_CLOSE) {
        connection_answer_close(connection, arrival.alert);
        peer_end(peer, "the client has closed the connection");
        return;
    }
    if (arrival.new_keys)
        rekey_server_complete(peer);
    from = track_source(peer, from, flow, space, &arrival, now);
    if (from)
        path_heard(&from->path, record->whole.size, now);
    if (from && flow->transport == TRANSPORT_TCP)
        peer_claim_stream(peer, flow);
    if (from)
        follow_space(peer, from, space, &arrival);

    if (arrival.kind == ARRIVAL_PACKET)
        handle_packet(peer, &arrival, ecn, now);
    else if (arrival.kind == ARRIVAL_SETTINGS)
        handle_message(peer, &arrival.message, now);
    else if (arrival.kind == ARRIVAL_CAPACITY)
        answer_capacity_probe(peer, from, &arrival.message, now);
    else if (arrival.kind == ARRIVAL_BOND)
        peer_handle_bond(peer, from, &arrival.message);
    else if (arrival.kind == ARRIVAL_SPACES)
        handle_spaces(peer, from, space->pool, &arrival.message);
    else if (arrival.kind == ARRIVAL_REQUEST && from)
        answer_request(peer, from, &arrival, now);
    else if (arrival.kind == ARRIVAL_ANSWER)
        connection_handle_answer(connection, answered_path(connection, &arrival.echo),
                                 &arrival.echo, now);
    else if (arrival.kind == ARRIVAL_ROUTABILITY && arrival.routability.type == PATH_CHALLENGE)
        answer_challenge(peer, from, flow, space, record, arrival.routability.cookie, now);
    else if (arrival.kind == ARRIVAL_REPLACED || arrival.kind == ARRIVAL_LEAVE ||
             (arrival.kind == ARRIVAL_ROUTABILITY &&
              !path_validation_answer(&peer->validation, &arrival.routability, now)))
        count_drop(peer->core->io, DROP_UNEXPECTED);
    peer_follow_validation(peer, now);
    peer_wake(peer);
}
