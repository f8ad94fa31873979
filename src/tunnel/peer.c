/* A guest's life and its timers. */
#include "guest.h"

#include "access.h"

#include <stdlib.h>
#include <utlist.h>

#define SAMPLE_INTERVAL (2 * SECOND)
#define RETRY_FIRST     SECOND
#define PUSH_FIRST      (500 * MILLISECOND)
#define PUSH_MOST       (30 * SECOND)

bool guest_is_tunnel(const struct guest *guest)
{
    return guest->member->standing.tunnel == guest;
}

void guest_notify(const struct guest *guest, struct event event)
{
    if (!guest_is_tunnel(guest))
        return;
    struct path_view path = path_view_of(&guest->bindings.active->path, NULL, PATH_ACTIVE);
    event.peer = guest->member->name;
    event.path = &path;
    guest->house->host->notify(guest->house->host->context, &event);
}

static void forget_address(struct guest *guest)
{
    if (guest->hh.tbl)
        HASH_DEL(guest->house->by_address, guest);
    guest->hh.tbl = NULL;
}

void guest_move(struct guest *guest, bool forced, usec_t now)
{
    struct path *path = &guest->bindings.active->path;
    connection_move(&guest->connection, path, forced, now);
    forget_address(guest);
    guest->address = path->flow.remote;
    HASH_ADD(hh, guest->house->by_address, address, sizeof guest->address, guest);
}

static void limit_probes(struct member *member)
{
    size_t count = 0;
    struct guest *stalest = NULL;
    for (struct guest *each = member->standing.guests; each; each = each->next) {
        if (guest_is_tunnel(each))
            continue;
        count++;
        if (!stalest || each->connection.heard_at < stalest->connection.heard_at)
            stalest = each;
    }
    if (stalest && count >= PROBES_PER_PEER_MAX)
        guest_end(stalest, NULL);
}

struct guest *guest_new(struct house *house, struct member *member, struct stack *stack, usec_t now)
{
    limit_probes(member);
    struct guest *guest = calloc(1, sizeof *guest);
    if (!guest ||
        !bindings_init(&guest->bindings, &stack->flow, stack_features(stack).routability) ||
        !schedule_add(&house->schedule, &guest->alarm, guest, 0)) {
        if (guest)
            bindings_free(&guest->bindings);
        free(guest);
        stack_free(stack);
        return NULL;
    }
    guest->house = house;
    guest->member = member;
    guest->serial = ++house->handshakes;
    stack->owner = guest;
    connection_init(&guest->connection, house->host, &house->buffers, stack, now);
    guest_move(guest, false, now);
    DL_APPEND(member->standing.guests, guest);
    return guest;
}

void guest_add_keys(struct guest *guest, struct stack *stack, usec_t now)
{
    guest->serial = ++guest->house->handshakes;
    stack->owner = guest;
    keyring_add(&guest->connection.keys, stack, now);
    guest->connection.heard_at = now;
    guest_wake(guest);
}

void guest_end(struct guest *guest, const char *reason)
{
    struct standing *standing = &guest->member->standing;
    guest_notify(guest, (struct event){.kind = EVENT_DISCONNECTED, .reason = reason});
    if (guest_is_tunnel(guest))
        standing->tunnel = NULL;
    standing->counts.rx_bytes += guest->connection.rx_bytes;
    standing->counts.tx_bytes += guest->connection.tx_bytes;
    forget_address(guest);
    DL_DELETE(standing->guests, guest);
    schedule_remove(&guest->house->schedule, &guest->alarm);
    connection_clear(&guest->connection);
    bindings_free(&guest->bindings);
    free(guest);
}

void house_send(const struct house *house, struct member *to, struct bytes packet,
                const struct offload *offload, usec_t now)
{
    struct guest *guest = to->standing.tunnel;
    if (!guest) {
        host_drop(house->host, DROP_NOT_CONNECTED);
        return;
    }
    access_track(to, packet, now);
    connection_send_packet(&guest->connection, packet, offload, now);
    guest_wake(guest);
}

void guest_send_settings(struct guest *guest, size_t offset, usec_t now)
{
    struct span settings = guest->member->settings;
    struct chunk chunk = {
        .generation = guest->member->standing.generation,
        .offset = (uint16_t)offset,
        .total = (uint16_t)settings.size,
        .data = {settings.data + offset, MIN(settings.size - offset, (size_t)SETTINGS_CHUNK_MAX)}};
    connection_send_settings(&guest->connection, MESSAGE_SETTINGS, &chunk, now);
    guest->push_at = now + backoff(PUSH_FIRST, guest->pushes++, PUSH_MOST);
}

/* The client fetches its first settings by itself, but cannot know when they change. */
static usec_t push_settings(struct guest *guest, usec_t now)
{
    if (!guest->has_settings || guest->generation == guest->member->standing.generation)
        return NEVER;
    if (now >= guest->push_at)
        guest_send_settings(guest, 0, now);
    return guest->push_at;
}

/* The client's keep-alives serve both ends, so the server waits a little longer than it does. */
static usec_t next_heartbeat(const struct guest *guest, const struct path *path, usec_t now)
{
    const struct connection *connection = &guest->connection;
    usec_t keepalive = guest->house->keepalive;
    usec_t asked_at = path->liveness.asked_at;
    if (path->answer_due != NEVER)
        return path->answer_due;
    if (path->misses > 0) {
        bool gone = path->misses >= PATH_MISSES_MAX && connection->heard_at <= asked_at;
        return asked_at + backoff(RETRY_FIRST, gone ? path->misses - 1 : 0, keepalive);
    }
    if (guest->stalled || (guest_is_tunnel(guest) && path->rtt.smoothed == 0 && asked_at == 0))
        return now;
    usec_t at =
        connection->heard_at + earlier(keepalive + keepalive / 4, guest->house->peer_timeout / 2);
    /* Without reports, nothing else shows that the client hears us. */
    if (guest_is_tunnel(guest) && !connection_is_ours(connection))
        return earlier(at, later(path->proved_at, asked_at) + keepalive + keepalive / 4);
    if (delivery_wants_sample(&connection->delivery))
        at = earlier(at, asked_at + SAMPLE_INTERVAL);
    usec_t suspect_at = delivery_suspect_at(&connection->delivery, rtt_timeout(&path->rtt));
    return suspect_at == NEVER ? at : earlier(at, later(suspect_at, asked_at) + RETRY_FIRST);
}

/* Only an answer ends a stall. The way to the client may be dead while its records still come, and
 * its reports may be of data from before. */
static void watch_stall(struct guest *guest, const struct path *path)
{
    bool stalled = path->misses >= PATH_MISSES_MAX || (guest->stalled && path->streak == 0);
    if (stalled != guest->stalled)
        guest_notify(guest, (struct event){.kind = stalled ? EVENT_STALLED : EVENT_RESUMED});
    guest->stalled = stalled;
}

static usec_t watch_path(struct guest *guest, usec_t now)
{
    struct connection *connection = &guest->connection;
    struct path *path = connection->path;
    if (!connection->features.peer_answers)
        return NEVER;
    path_expire(path, now);
    watch_stall(guest, path);
    if (now >= next_heartbeat(guest, path, now))
        connection_ask(connection, path, (struct note){0}, now);
    usec_t deadline = next_heartbeat(guest, path, now);

    /* A path has its ceiling once the client has named it. */
    if (guest_is_tunnel(guest) && path->id != 0 && !guest->stalled)
        deadline =
            earlier(deadline, connection_search_mtu(connection, path, (struct note){0}, now));
    if (path->mtu.settled && path->mtu.mtu != guest->told_mtu) {
        guest->told_mtu = path->mtu.mtu;
        guest_notify(guest, (struct event){.kind = EVENT_PATH_MTU});
    }
    if (path_has_news_of_trains(path))
        guest_notify(guest, (struct event){.kind = EVENT_OFFLOAD_OFF});
    return deadline;
}

static usec_t watch_delivery(struct guest *guest, usec_t now)
{
    const struct connection *connection = &guest->connection;
    if (!connection_is_ours(connection) && connection->tx_bytes != guest->watched_bytes) {
        guest->watched_bytes = connection->tx_bytes;
        bindings_watch(&guest->bindings, now);
    }
    usec_t since = connection->delivery.unconfirmed_since;
    usec_t doubt_at =
        since == NEVER ? NEVER : since + REPORT_DELAY + 2 * rtt_timeout(&connection->path->rtt);
    if (now < doubt_at && connection->path->misses == 0)
        return doubt_at;
    bindings_doubt(&guest->bindings, now);
    return NEVER;
}

void guest_advance(struct guest *guest, usec_t now)
{
    struct connection *connection = &guest->connection;
    if (guest->outdated) { /* or it would wait for ever, with its heartbeats answered */
        connection_send_alert(connection, ALERT_CLOSE_NOTIFY);
        guest_end(guest, NULL);
        return;
    }
    /* A tunnel that cannot be asked may be silent for good reason. There is only one a client. */
    bool mortal = connection->features.peer_answers || !guest_is_tunnel(guest);
    usec_t deadline = mortal ? connection->heard_at + guest->house->peer_timeout : NEVER;
    if (now >= deadline || stack_wear(connection->keys.sending) == WEAR_SPENT) {
        guest_end(guest, now >= deadline ? "it no longer answers" : "its keys are used up");
        return;
    }

    deadline = earlier(deadline, watch_delivery(guest, now));
    uint64_t cookie;
    for (struct binding *binding; (binding = bindings_next_challenge(
                                       &guest->bindings, &connection->host->random, &cookie, now));)
        connection_send_routability(connection, &binding->path, PATH_CHALLENGE, cookie);
    guest_follow(guest, now);
    deadline = earlier(deadline, bindings_deadline(&guest->bindings));
    deadline = earlier(deadline, watch_path(guest, now));
    deadline = earlier(deadline, push_settings(guest, now));
    deadline = earlier(deadline, connection_advance(connection, now));
    schedule_move(&guest->house->schedule, &guest->alarm, later(deadline, now + 1));
}

void guest_describe(const struct guest *guest, struct peer_view *view, usec_t now)
{
    view->state = guest->stalled ? PEER_STALLED : PEER_UP;
    connection_describe(&guest->connection, view);
    for (const struct binding *each = guest->bindings.list; each; each = each->next) {
        bool active = each == guest->bindings.active;
        bool lately = now - each->path.heard_at < guest->house->peer_timeout;
        bool claiming = each->check.running && !each->check.defending;
        if (!active && !claiming && !(each->bound && lately))
            continue;
        struct path_view *path = &view->paths[view->path_count++];
        *path = path_view_of(&each->path, NULL,
                             active     ? PATH_ACTIVE
                             : claiming ? PATH_PROBING
                                        : PATH_STANDBY);
        if (active)
            path->loss = delivery_loss(&guest->connection.delivery, path->loss);
    }
}
