/* Creates and ends a server's peers, and runs their timers. */
#include "peer.h"

#include "access_control.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

bool peer_is_tunnel(const struct peer *peer)
{
    return peer->account->state.tunnel == peer;
}

void peer_notify(const struct peer *peer, struct event event)
{
    if (!peer_is_tunnel(peer))
        return;
    struct path_view path = path_view_of(&peer->validation.active->path, NULL, PATH_ACTIVE);
    event.peer = peer->account->name;
    event.path = &path;
    peer->core->io->notify(peer->core->io->context, &event);
}

static void forget_address(struct peer *peer)
{
    if (peer->hh.tbl)
        HASH_DEL(peer->core->by_address, peer);
    peer->hh.tbl = NULL;
}

void peer_move(struct peer *peer, bool forced, usec_t now)
{
    struct path *path = &peer->validation.active->path;
    connection_move(&peer->connection, path, forced, now);
    forget_address(peer);
    peer->address = path->flow.remote;
    HASH_ADD(hh, peer->core->by_address, address, sizeof peer->address, peer);
}

static void limit_ping_sessions(struct account *account)
{
    size_t count = 0;
    struct peer *stalest = NULL;
    for (struct peer *each = account->state.peers; each; each = each->next) {
        if (peer_is_tunnel(each))
            continue;
        count++;
        if (!stalest || each->connection.heard_at < stalest->connection.heard_at)
            stalest = each;
    }
    if (stalest && count >= PING_SESSIONS_PER_CLIENT_MAX)
        peer_end(stalest, NULL);
}

struct peer *peer_new(struct server_core *core, struct account *account, struct stack *stack,
                      usec_t now)
{
    limit_ping_sessions(account);
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer ||
        !path_validation_init(&peer->validation, &stack->flow, stack_features(stack).routability) ||
        !timer_heap_add(&core->timers, &peer->timer, peer, 0)) {
        if (peer)
            path_validation_free(&peer->validation);
        free(peer);
        stack_free(stack);
        return NULL;
    }
    peer->core = core;
    peer->account = account;
    peer->serial = ++core->handshakes;
    stack->owner = peer;
    connection_init(&peer->connection, core->io, &core->buffers, stack,
                    stack_features(stack).first_ids, now);
    peer->connection.holds_nothing = true;
    peer_move(peer, false, now);
    if (stack->flow.transport == TRANSPORT_TCP)
        peer_claim_stream(peer, &stack->flow);
    DL_APPEND(account->state.peers, peer);
    return peer;
}

void peer_end(struct peer *peer, const char *reason)
{
    struct account_state *state = &peer->account->state;
    peer_notify(peer, (struct event){.kind = EVENT_DISCONNECTED, .reason = reason});
    if (peer_is_tunnel(peer)) {
        state->tunnel = NULL;
        peer->core->tunnels--;
    }
    state->heard_at = later(state->heard_at, peer->connection.heard_at);
    state->counts.rx_bytes += peer->connection.rx_bytes;
    state->counts.tx_bytes += peer->connection.tx_bytes;
    forget_address(peer);
    peer_forget_streams(peer);
    DL_DELETE(state->peers, peer);
    timer_heap_remove(&peer->core->timers, &peer->timer);
    connection_clear(&peer->connection);
    path_validation_free(&peer->validation);
    free(peer->bond);
    free(peer);
}

void account_send(const struct server_core *core, struct account *to, struct bytes packet,
                  const struct offload *offload, usec_t now)
{
    if (to->thread != core->threads.own) {
        if (!core->threads.pass_packet(core->threads.context, to->thread, packet, offload))
            count_drop(core->io, DROP_WORKER_BUSY);
        return;
    }
    struct peer *peer = to->state.tunnel;
    if (!peer) {
        count_drop(core->io, DROP_NOT_CONNECTED);
        return;
    }
    access_track(to, packet, now);
    peer->connection.rate = to->received.bytes_per_second;
    if (core->only_queues)
        connection_queue_packet(&peer->connection, packet, offload, now);
    else
        connection_send_packet(&peer->connection, packet, offload, now);
    peer_wake(peer);
}

void peer_send_settings(struct peer *peer, size_t offset, usec_t now)
{
    struct span settings = peer->account->settings;
    assert(offset <= settings.size);
    struct chunk chunk = {
        .generation = peer->account->state.generation,
        .offset = (uint16_t)offset,
        .total = (uint16_t)settings.size,
        .data = {settings.data + offset, MIN(settings.size - offset, (size_t)SETTINGS_CHUNK_MAX)},
        .rotating = peer->core->registry->rotation.id != 0,
        .stored_rotation = peer->account->state.stored_rotation};
    connection_send_settings(&peer->connection, MESSAGE_SETTINGS, &chunk);
    peer->push_at = now + backoff(SETTINGS_PUSH_FIRST, peer->pushes++, SETTINGS_PUSH_MAX);
}

/* The client fetches its first settings by itself, but cannot know when they change. */
static usec_t push_settings(struct peer *peer, usec_t now)
{
    if (!peer->has_settings || peer->generation == peer->account->state.generation)
        return NEVER;
    if (now >= peer->push_at)
        peer_send_settings(peer, 0, now);
    return peer->push_at;
}

static usec_t send_away(struct peer *peer, usec_t now)
{
    if (peer->send_away_at > 0 && now >= peer->send_away_at) {
        connection_send_notice(&peer->connection, MESSAGE_LEAVE);
        peer->send_away_at = now + DRAIN_NODE_REPEAT;
    }
    return peer->send_away_at ?: NEVER;
}

void peer_advance(struct peer *peer, usec_t now)
{
    struct connection *connection = &peer->connection;
    if (peer->outdated) { /* or it would wait for ever, with its heartbeats answered */
        connection_send_alert(connection, ALERT_CLOSE_NOTIFY);
        peer_end(peer, NULL);
        return;
    }
    /* A tunnel without heartbeats may just be idle. Each client has only one, so it can stay. */
    bool can_time_out = connection->features.peer_answers || !peer_is_tunnel(peer);
    usec_t deadline = can_time_out ? connection->heard_at + peer->core->peer_timeout : NEVER;
    if (now >= deadline || stack_key_usage(connection->keys.sending) == KEY_USAGE_EXHAUSTED) {
        peer_end(peer, now >= deadline ? "it no longer answers" : "its keys are used up");
        return;
    }

    deadline = earlier(deadline, peer_advance_validation(peer, now));
    deadline = earlier(deadline, peer_advance_heartbeats(peer, now));
    /* A client that is out of reach tries one new socket after another, and cannot say so. */
    if (peer->stalled && peer_is_tunnel(peer) && connection_has_acks(connection))
        number_spaces_extend(&connection->keys.sending->spaces, NUMBER_SPACES_AHEAD_STALLED);
    deadline = earlier(deadline, push_settings(peer, now));
    deadline = earlier(deadline, send_away(peer, now));
    deadline = earlier(deadline, connection_advance(connection, now));
    connection_deliver_released(connection, peer_handle_packet, peer, now);
    timer_heap_move(&peer->core->timers, &peer->timer, later(deadline, now + 1));
}

void peer_describe(const struct peer *peer, struct peer_view *view, usec_t now)
{
    view->state = peer->stalled ? PEER_STALLED : PEER_UP;
    connection_describe(&peer->connection, view);
    for (const struct client_address *each = peer->validation.list; each; each = each->next) {
        bool active = peer->bond ? connection_is_bonded_on(&peer->connection, &each->path)
                                 : each == peer->validation.active;
        bool lately = !each->closed && now - each->path.heard_at < peer->core->peer_timeout;
        bool claiming = each->check.running && !each->check.was_bound;
        if (!active && !claiming && !(each->bound && lately))
            continue;
        assert(view->path_count < COUNT_OF(view->paths));
        view->paths[view->path_count++] = path_view_of(&each->path, NULL,
                                                       active     ? PATH_ACTIVE
                                                       : claiming ? PATH_PROBING
                                                                  : PATH_STANDBY);
    }
}
