/* Finds whom each datagram and each packet is for. */
#include "dtlsvpn/tunnel/server.h"

#include "crl_transfer.h"
#include "server_state.h"

#include "dtlsvpn/packet/ip.h"

#include <stdlib.h>

#define FLOW_SWEEP_INTERVAL MINUTE

static const struct credentials *identify(void *context, const struct pin *pin)
{
    const struct server *server = context;
    const struct member *member = roster_find(&server->house.roster, pin);
    return member && !member->expired ? &member->credentials : NULL;
}

struct server *server_new(const struct tunnel_host *host, const struct server_options *options)
{
    struct server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    server->house = (struct house){.host = host,
                                   .layers = options->layers,
                                   .keepalive = options->keepalive,
                                   .peer_timeout = options->peer_timeout,
                                   .buffers = {SERVER_BUFFERS_SIZE}};
    server->gate.plan = (struct opening_plan){
        .host = host, .layers = options->layers, .identify = identify, .context = server};
    random_fill(&host->random, &server->generation, sizeof server->generation);
    if (gate_init(&server->gate))
        return server;
    server_free(server);
    return NULL;
}

static void show_out(struct member *member, enum alert alert, const char *reason)
{
    for (struct guest *guest = member->standing.guests, *next; guest; guest = next) {
        next = guest->next;
        connection_send_alert(&guest->connection, alert);
        guest_end(guest, reason);
    }
}

void server_free(struct server *server)
{
    if (!server)
        return;
    for (struct member *each = server->house.roster.members; each; each = each->hh.next)
        show_out(each, ALERT_CLOSE_NOTIFY, "the server is stopping");
    roster_clear(&server->house.roster);
    schedule_free(&server->house.schedule);
    gate_clear(&server->gate);
    free(server);
}

static void carry_over(struct member *from, struct member *to)
{
    uint32_t fresh_generation = to->standing.generation;
    to->standing = from->standing;
    filter_inherit(&to->filter, &from->filter);
    bool changed = from->settings.size != to->settings.size ||
                   memcmp(from->settings.data, to->settings.data, to->settings.size) != 0;
    if (changed)
        to->standing.generation = fresh_generation;
    for (struct guest *guest = to->standing.guests; guest; guest = guest->next) {
        guest->member = to;
        if (changed)
            guest_wake(guest);
    }
}

bool server_enrol(struct server *server, const struct enrolments *clients)
{
    struct roster fresh = {.flows = &server->house.flows,
                           .crls = crl_offers_of(&server->house.layers)};
    if (!roster_build(&fresh, clients))
        return false;
    server->generation++;
    for (struct member *each = fresh.members; each; each = each->hh.next)
        each->standing.generation = server->generation;
    for (struct member *old = server->house.roster.members; old; old = old->hh.next) {
        struct member *same = roster_find(&fresh, &old->credentials.pins[0]);
        if (!same || memcmp(&same->credentials, &old->credentials, sizeof old->credentials) != 0) {
            show_out(old, ALERT_ACCESS_DENIED, "its key has been revoked");
            continue;
        }
        if (same->expired)
            show_out(old, ALERT_ACCESS_DENIED, "its access has expired");
        carry_over(old, same);
    }
    roster_clear(&server->house.roster);
    server->house.roster = fresh;
    return true;
}

void server_expel(struct server *server)
{
    for (struct member *each = server->house.roster.members; each; each = each->hh.next) {
        for (struct guest *guest = each->standing.guests, *next; guest; guest = next) {
            next = guest->next;
            const char *reason = keyring_objection(&guest->connection.keys, &server->house.layers);
            if (!reason)
                continue;
            connection_send_alert(&guest->connection, ALERT_ACCESS_DENIED);
            guest_end(guest, reason);
        }
    }
}

static struct stack *find_stack(const struct server *server, struct bytes cid,
                                const struct flow *flow)
{
    struct stack *stack;
    if (cid.size > 0)
        HASH_FIND(hh, server->by_cid, cid.data, SERVER_CID_SIZE, stack);
    else
        HASH_FIND(hh, server->by_flow, flow, sizeof *flow, stack);
    return stack;
}

void server_receive(struct server *server, const struct flow *flow, struct span datagram,
                    uint8_t ecn, usec_t now)
{
    do {
        struct record record;
        if (!record_read(&datagram, SERVER_CID_SIZE, &record)) {
            host_drop(server->house.host, DROP_MALFORMED);
            return;
        }
        /* Without a CID, a Finished could belong to a connection or to its successor. */
        bool for_gate = record.header.epoch == 0 || (record.header.type == CONTENT_HANDSHAKE &&
                                                     gate_knows(&server->gate, flow));
        struct stack *stack = for_gate ? NULL : find_stack(server, record.header.cid, flow);
        if (stack)
            guest_receive(stack->owner, stack, flow, &record, ecn, now);
        else if (!gate_receive(&server->gate, flow, &record, now))
            return;
    } while (datagram.size > 0);
}

void server_send(struct server *server, struct bytes packet, const struct offload *offload,
                 usec_t now)
{
    struct ip_ends ends;
    if (!ip_read_ends(packet, &ends)) {
        host_drop(server->house.host, DROP_BAD_PACKET);
        return;
    }
    struct member *member = roster_owner(&server->house.roster, &ends.destination);
    if (member)
        house_send(&server->house, member, packet, offload, now);
    else
        host_drop(server->house.host, DROP_NO_ROUTE);
}

static bool index_stack(struct server *server, struct stack *stack)
{
    const struct cid *cid = &stack->sessions[0]->receiving.cid;
    const struct stack *taken = find_stack(server, cid_bytes(cid), &stack->flow);
    if (cid->size > 0) {
        if (taken)
            return false;
        HASH_ADD_KEYPTR(hh, server->by_cid, cid->bytes, cid->size, stack);
    } else {
        if (taken)
            guest_end(taken->owner, "a newer connection comes from the same address");
        HASH_ADD(hh, server->by_flow, flow, sizeof stack->flow, stack);
    }
    if (stack->hh.tbl)
        stack->index = cid->size > 0 ? &server->by_cid : &server->by_flow;
    return stack->index != NULL;
}

static bool renews(const struct stack *stack, const struct guest *tunnel)
{
    struct features features = stack_features(stack);
    return tunnel && connection_is_ours(&tunnel->connection) &&
           features.tunnel_version == tunnel->connection.features.tunnel_version &&
           features.instance == tunnel->connection.features.instance;
}

void server_finish_job(struct server *server, struct job *job, usec_t now)
{
    struct stack *stack = gate_finish_job(&server->gate, job, now);
    if (!stack)
        return;
    struct member *member = roster_find(&server->house.roster, &stack->sessions[0]->peer);
    if (!member || member->expired || !index_stack(server, stack))
        stack_free(stack);
    else if (renews(stack, member->standing.tunnel))
        guest_add_keys(member->standing.tunnel, stack, now);
    else
        guest_new(&server->house, member, stack, now);
}

void server_hint_mtu(struct server *server, const struct endpoint *remote, uint16_t mtu, usec_t now)
{
    struct guest *guest;
    HASH_FIND(hh, server->house.by_address, remote, sizeof *remote, guest);
    if (!guest)
        return;
    mtu_search_hint(&guest->connection.path->mtu, mtu, now);
    guest_wake(guest);
}

/* This only gives back memory, so nothing is woken for it. */
static void sweep_flows(struct server *server, usec_t now)
{
    server->sweep_flows_at = now + FLOW_SWEEP_INTERVAL;
    for (struct member *each = server->house.roster.members; each; each = each->hh.next)
        conntrack_expire(&each->filter.conntrack, now);
}

usec_t server_advance(struct server *server, usec_t now)
{
    if (now >= server->sweep_flows_at)
        sweep_flows(server, now);
    for (struct guest *guest; (guest = schedule_due(&server->house.schedule, now)) != NULL;)
        guest_advance(guest, now);
    return earlier(schedule_deadline(&server->house.schedule), gate_advance(&server->gate, now));
}

void server_describe(const struct server *server, const char *after, size_t most,
                     peer_visitor *visit, void *context, usec_t now)
{
    const struct member *each = server->house.roster.members;
    while (each && strcmp(each->name, after) <= 0)
        each = each->hh.next;
    for (; each && most > 0; each = each->hh.next, most--) {
        struct peer_view view = {.name = each->name,
                                 .state = PEER_DOWN,
                                 .problem = each->expired ? "its access has expired" : NULL,
                                 .counts = each->standing.counts,
                                 .address_count = each->address_count};
        memcpy(view.addresses, each->addresses, sizeof view.addresses);
        if (each->standing.tunnel)
            guest_describe(each->standing.tunnel, &view, now);
        visit(context, &view);
    }
}
