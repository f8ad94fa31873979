/* Finds whom each datagram and each packet is for. */
#include "dtlsvpn/tunnel/server.h"

#include "rekey.h"
#include "server_state.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ip.h"

#include <stdlib.h>

struct server *server_new(const struct tunnel_io *io, const struct server_options *options)
{
    const struct server *first = options->threads.first;
    struct server *server = calloc(1, sizeof *server);
    struct server_shared *shared = first ? first->shared : calloc(1, sizeof *shared);
    if (!server || !shared) {
        free(first ? NULL : shared);
        free(server);
        return NULL;
    }
    server->shared = shared;
    shared->threads[options->threads.own] = server;
    shared->flows[options->threads.own] = &server->core.flows;
    server->core = (struct server_core){.io = io,
                                        .layers = options->layers,
                                        .keepalive = options->keepalive,
                                        .peer_timeout = options->peer_timeout,
                                        .note_rotation = options->note_rotation,
                                        .node = options->node,
                                        .threads = options->threads,
                                        .registry = &shared->registry,
                                        .buffers.budget = {SERVER_BUFFERS_SIZE}};
    server->listener.plan = (struct layered_handshake_plan){.io = io,
                                                            .layers = options->layers,
                                                            .rotation = &shared->registry.rotation,
                                                            .node = options->node,
                                                            .identify = server_identify,
                                                            .context = server,
                                                            .slots = options->threads.slots};
    server->listener.recognise = server_recognise;
    if (!first)
        random_fill(&io->random, &shared->generation, sizeof shared->generation);
    if (listener_init(&server->listener))
        return server;
    server_free(server);
    return NULL;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    if (!server->core.threads.first) {
        server_clear_clients(server);
        server_clear_plain_flows(server->shared);
        free(server->shared);
    }
    timer_heap_free(&server->core.timers);
    listener_clear(&server->listener);
    free(server);
}

struct number_space *server_find_space(const struct server *server, struct bytes cid,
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

/* A datagram's first record steers it, so anybody can put a hello before a data thread. */
static bool takes_handshakes(const struct server *server, const struct flow *flow)
{
    return !server->core.threads.first || flow->transport == TRANSPORT_TCP;
}

bool server_knows_record(const struct server *server, const struct flow *flow, struct span record)
{
    struct record read;
    return record_read(&record, SERVER_CID_SIZE, &read) &&
           server_find_space(server, read.header.cid, flow);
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
            for_listener ? NULL : server_find_space(server, record.header.cid, flow);
        if (space)
            peer_receive(space->pool->stack->owner, space, flow, &record, ecn, now);
        else if (!for_listener && server_pass_on(server, flow, &record, ecn))
            continue;
        else if (!takes_handshakes(server, flow))
            count_drop(server->core.io, DROP_UNKNOWN_CONNECTION);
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
    struct account *account = server_core_owner(&server->core, &ends.destination);
    if (account)
        account_send(&server->core, account, packet, offload, now);
    else
        count_drop(server->core.io, DROP_NO_ROUTE);
}

void server_queue(struct server *server, struct bytes packet, const struct offload *offload,
                  usec_t now)
{
    server->core.only_queues = true;
    server_send(server, packet, offload, now);
    server->core.only_queues = false;
}

static bool index_stack(struct server *server, struct stack *stack)
{
    if (stack->slot)
        *stack->slot = CID_SLOT_TAKEN | server->core.threads.own;
    if (stack->sessions[0]->receiving.cid.size > 0) {
        if (!number_spaces_register(&stack->spaces, &server->by_cid))
            return false;
        if (stack_features(stack).tunnel_version >= TUNNEL_VERSION_PATHS)
            number_spaces_extend(&stack->spaces, NUMBER_SPACES_AHEAD);
        return true;
    }
    const struct number_space *taken = server_find_space(server, (struct bytes){0}, &stack->flow);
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

void server_take_stack(struct server *server, struct account *account, struct stack *stack,
                       usec_t now)
{
    if (!index_stack(server, stack)) {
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

struct stack *server_finish_job(struct server *server, struct job *job, usec_t now)
{
    struct stack *stack = listener_finish_job(&server->listener, job, now);
    if (!stack)
        return NULL;
    struct account *account = registry_find(server->core.registry, &stack->sessions[0]->peer);
    if (!account || account->expired)
        stack_free(stack);
    else if (account->thread == server->core.threads.own)
        server_take_stack(server, account, stack, now);
    else
        return stack;
    return NULL;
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
    for (struct account *each = server->core.registry->accounts; each; each = each->hh.next)
        if (each->thread == server->core.threads.own)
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

size_t server_tunnel_count(const struct server *server)
{
    return server->core.tunnels;
}
