/* Finds whom each datagram and each packet is for. */
#include "dtlsvpn/tunnel/server.h"

#include "crl_transfer.h"
#include "rekey.h"
#include "server_state.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ip.h"

#include <stdlib.h>

static const struct credentials *identify(void *context, const struct pin *pin)
{
    const struct server *server = context;
    const struct account *account = registry_find(&server->core.registry, pin);
    return account && !account->expired ? &account->credentials : NULL;
}

static const char access_expired[] = "its access has expired";

static const char *former_key_text(bool replaced)
{
    return replaced ? "its key has been replaced" : "its key has been revoked";
}

static struct caller_identity recognise(void *context, const struct pin *pin)
{
    const struct server *server = context;
    const struct account *account = registry_find(&server->core.registry, pin);
    if (account)
        return (struct caller_identity){account->name, account->expired ? access_expired : NULL};
    const struct former_key *former = former_names_find(server->former_names, pin);
    return former ? (struct caller_identity){former->name, former_key_text(former->replaced)}
                  : (struct caller_identity){0};
}

struct server *server_new(const struct tunnel_io *io, const struct server_options *options)
{
    struct server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    server->core = (struct server_core){.io = io,
                                        .layers = options->layers,
                                        .keepalive = options->keepalive,
                                        .peer_timeout = options->peer_timeout,
                                        .note_rotation = options->note_rotation,
                                        .buffers.budget = {SERVER_BUFFERS_SIZE}};
    server->listener.plan =
        (struct layered_handshake_plan){.io = io,
                                        .layers = options->layers,
                                        .rotation = &server->core.registry.rotation,
                                        .identify = identify,
                                        .context = server};
    server->listener.recognise = recognise;
    random_fill(&io->random, &server->generation, sizeof server->generation);
    if (listener_init(&server->listener))
        return server;
    server_free(server);
    return NULL;
}

static void disconnect_all(struct account *account, enum alert alert, const char *reason)
{
    for (struct peer *peer = account->state.peers, *next; peer; peer = next) {
        next = peer->next;
        connection_send_alert(&peer->connection, alert);
        peer_end(peer, reason);
    }
}

void server_free(struct server *server)
{
    if (!server)
        return;
    for (struct account *each = server->core.registry.accounts; each; each = each->hh.next)
        disconnect_all(each, ALERT_CLOSE_NOTIFY, "the server is stopping");
    registry_clear(&server->core.registry);
    former_names_clear(&server->former_names);
    timer_heap_free(&server->core.timers);
    listener_clear(&server->listener);
    free(server);
}

static void carry_over(struct account *from, struct account *to)
{
    uint32_t fresh_generation = to->state.generation;
    to->state = from->state;
    filter_inherit(&to->filter, &from->filter);
    bool changed = from->settings.size != to->settings.size ||
                   memcmp(from->settings.data, to->settings.data, to->settings.size) != 0;
    if (changed)
        to->state.generation = fresh_generation;
    for (struct peer *peer = to->state.peers; peer; peer = peer->next) {
        peer->account = to;
        if (changed)
            peer_wake(peer);
    }
}

static int compare_names(const void *name, const void *client)
{
    return strcmp(name, ((const struct client_record *)client)->name);
}

static void shut_out(struct server *server, struct account *old, const struct client_table *clients)
{
    struct former_key former = {.pin = old->credentials.pins[0]};
    memcpy(former.name, old->name, sizeof former.name);
    former.replaced =
        clients->client_count > 0 && bsearch(old->name, clients->clients, clients->client_count,
                                             sizeof *clients->clients, compare_names);
    former_names_add(&server->former_names, &former);
    disconnect_all(old, ALERT_ACCESS_DENIED, former_key_text(former.replaced));
}

bool server_set_clients(struct server *server, const struct client_table *clients)
{
    struct registry fresh = {.layers = &server->core.layers,
                             .flows = &server->core.flows,
                             .crls = crl_offers_of(&server->core.layers)};
    if (!registry_build(&fresh, clients))
        return false;
    server->generation++;
    for (struct account *each = fresh.accounts; each; each = each->hh.next)
        each->state.generation = server->generation;
    for (struct account *old = server->core.registry.accounts; old; old = old->hh.next) {
        struct account *same = registry_find(&fresh, &old->credentials.pins[0]);
        if (!same || memcmp(&same->credentials, &old->credentials, sizeof old->credentials) != 0) {
            shut_out(server, old, clients);
            continue;
        }
        if (same->expired)
            disconnect_all(old, ALERT_ACCESS_DENIED, access_expired);
        carry_over(old, same);
    }
    for (size_t i = 0; i < clients->former_key_count; i++)
        former_names_add(&server->former_names, &clients->former_keys[i]);
    registry_clear(&server->core.registry);
    server->core.registry = fresh;
    return true;
}

void server_recheck_certificates(struct server *server)
{
    for (struct account *each = server->core.registry.accounts; each; each = each->hh.next) {
        for (struct peer *peer = each->state.peers, *next; peer; peer = next) {
            next = peer->next;
            const char *reason =
                keyring_distrust_reason(&peer->connection.keys, &server->core.layers);
            if (!reason)
                continue;
            connection_send_alert(&peer->connection, ALERT_ACCESS_DENIED);
            peer_end(peer, reason);
        }
    }
}

static struct number_space *find_space(const struct server *server, struct bytes cid,
                                       const struct flow *flow)
{
    if (cid.size > 0) {
        struct number_space *space;
        HASH_FIND(hh, server->by_cid, cid.data, SERVER_CID_SIZE, space);
        return space;
    }
    struct stack *stack;
    HASH_FIND(hh, server->by_flow, flow, sizeof *flow, stack);
    return stack ? &stack->spaces.first : NULL;
}

void server_receive(struct server *server, const struct flow *flow, struct span datagram,
                    uint8_t ecn, usec_t now)
{
    do {
        struct record record;
        if (!record_read(&datagram, SERVER_CID_SIZE, &record)) {
            count_drop(server->core.io, DROP_MALFORMED);
            return;
        }
        /* Without a CID, a Finished could belong to a connection or to its successor. */
        bool for_listener = record.header.epoch == 0 || (record.header.type == CONTENT_HANDSHAKE &&
                                                         listener_knows(&server->listener, flow));
        struct number_space *space =
            for_listener ? NULL : find_space(server, record.header.cid, flow);
        if (space)
            peer_receive(space->pool->stack->owner, space, flow, &record, ecn, now);
        else if (!listener_receive(&server->listener, flow, &record, now))
            return;
    } while (datagram.size > 0);
}

void server_send(struct server *server, struct bytes packet, const struct offload *offload,
                 usec_t now)
{
    struct ip_ends ends;
    if (!ip_read_ends(packet, &ends)) {
        count_drop(server->core.io, DROP_BAD_PACKET);
        return;
    }
    struct account *account = registry_owner(&server->core.registry, &ends.destination);
    if (account)
        account_send(&server->core, account, packet, offload, now);
    else
        count_drop(server->core.io, DROP_NO_ROUTE);
}

static bool index_stack(struct server *server, struct stack *stack)
{
    if (stack->sessions[0]->receiving.cid.size > 0) {
        if (!number_spaces_register(&stack->spaces, &server->by_cid))
            return false;
        if (stack_features(stack).tunnel_version >= TUNNEL_VERSION_PATHS)
            number_spaces_extend(&stack->spaces, NUMBER_SPACES_AHEAD);
        return true;
    }
    const struct number_space *taken = find_space(server, (struct bytes){0}, &stack->flow);
    if (taken)
        peer_end(taken->pool->stack->owner, "a newer connection comes from the same address");
    HASH_ADD(hh, server->by_flow, flow, sizeof stack->flow, stack);
    stack->index = stack->hh.tbl ? &server->by_flow : NULL;
    return stack->index != NULL;
}

/* The earliest among its layers, or 0. */
static int64_t certificate_expiry(const struct stack *stack)
{
    int64_t first = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        int64_t end = session_certificate_expiry(stack->sessions[i]);
        if (end != 0 && (first == 0 || end < first))
            first = end;
    }
    return first;
}

void server_finish_job(struct server *server, struct job *job, usec_t now)
{
    struct stack *stack = listener_finish_job(&server->listener, job, now);
    if (!stack)
        return;
    struct account *account = registry_find(&server->core.registry, &stack->sessions[0]->peer);
    if (!account || account->expired || !index_stack(server, stack)) {
        stack_free(stack);
        return;
    }
    account->state.heard_at = now;
    account->state.certificate_expires = certificate_expiry(stack);
    if (rekey_server_matches(stack, account->state.tunnel))
        rekey_server_add_keys(account->state.tunnel, stack, now);
    else
        peer_new(&server->core, account, stack, now);
}

void server_hint_mtu(struct server *server, const struct endpoint *remote, uint16_t mtu, usec_t now)
{
    struct peer *peer;
    HASH_FIND(hh, server->core.by_address, remote, sizeof *remote, peer);
    if (!peer)
        return;
    mtu_search_hint(&peer->connection.path->mtu, mtu, now);
    peer_wake(peer);
}

/* This only gives back memory, so nothing is woken for it. */
static void sweep_flows(struct server *server, usec_t now)
{
    server->sweep_flows_at = now + CONNTRACK_SWEEP_INTERVAL;
    for (struct account *each = server->core.registry.accounts; each; each = each->hh.next)
        conntrack_expire(&each->filter.conntrack, now);
}

usec_t server_advance(struct server *server, usec_t now)
{
    if (now >= server->sweep_flows_at)
        sweep_flows(server, now);
    for (struct peer *peer; (peer = timer_heap_due(&server->core.timers, now)) != NULL;)
        peer_advance(peer, now);
    return earlier(timer_heap_deadline(&server->core.timers),
                   listener_advance(&server->listener, now));
}

void server_describe(const struct server *server, const char *after, size_t most,
                     peer_visitor *visit, void *context, usec_t now)
{
    const struct account *each = server->core.registry.accounts;
    while (each && strcmp(each->name, after) <= 0)
        each = each->hh.next;
    for (; each && most > 0; each = each->hh.next, most--) {
        struct peer_view view = {.name = each->name,
                                 .state = PEER_DOWN,
                                 .problem = each->expired ? access_expired : NULL,
                                 .heard_at = each->state.heard_at,
                                 .certificate_expires = each->state.certificate_expires,
                                 .counts = each->state.counts,
                                 .address_count = each->address_count};
        memcpy(view.addresses, each->addresses, sizeof view.addresses);
        if (each->state.tunnel)
            peer_describe(each->state.tunnel, &view, now);
        visit(context, &view);
    }
}

size_t server_client_count(const struct server *server)
{
    return HASH_COUNT(server->core.registry.accounts);
}

void server_visit_heard(const struct server *server, usec_t since, heard_visitor *visit,
                        void *context)
{
    for (const struct account *each = server->core.registry.accounts; each; each = each->hh.next) {
        const struct account_state *state = &each->state;
        usec_t heard_at =
            later(state->heard_at, state->tunnel ? state->tunnel->connection.heard_at : 0);
        if (heard_at != 0 && heard_at >= since)
            visit(context, &each->credentials, heard_at, state->certificate_expires);
    }
}
