/* Gets connections and records to the thread that they belong to.
 *
 * The kernel steers by the CID. A plain DTLS client has none, so all its records reach the first
 * thread, which remembers its flow. */
#include "server_state.h"

#include <stdlib.h>

struct plain_flow {
    struct flow flow;
    uint8_t thread;
    UT_hash_handle hh;
};

static struct plain_flow *find_flow(const struct server_shared *shared, const struct flow *flow)
{
    struct plain_flow *known;
    HASH_FIND(hh, shared->plain_flows, flow, sizeof *flow, known);
    return known;
}

static struct number_space *space_of(const struct server_shared *shared,
                                     const struct plain_flow *known)
{
    return server_find_space(shared->threads[known->thread], (struct bytes){0}, &known->flow);
}

static bool add_flow(struct server_shared *shared, struct plain_flow *known)
{
    HASH_ADD(hh, shared->plain_flows, flow, sizeof known->flow, known);
    if (known->hh.tbl)
        return true;
    free(known);
    return false;
}

static void purge_flows(struct server_shared *shared, bool all)
{
    struct plain_flow *each = shared->plain_flows;
    HASH_CLEAR(hh, shared->plain_flows);
    shared->plain_flows_kept = 0;
    for (struct plain_flow *next; each; each = next) {
        next = each->hh.next;
        if (all || !space_of(shared, each))
            free(each);
        else
            shared->plain_flows_kept += add_flow(shared, each);
    }
}

void server_clear_plain_flows(struct server_shared *shared)
{
    purge_flows(shared, true);
}

/* Nobody tells this thread when such a connection ends, so it looks when the table has doubled. */
static bool remember_flow(struct server_shared *shared, const struct flow *flow, uint8_t thread)
{
    if (HASH_COUNT(shared->plain_flows) > 2 * shared->plain_flows_kept)
        purge_flows(shared, false);
    struct plain_flow *known = find_flow(shared, flow);
    if (known) {
        const struct number_space *taken = space_of(shared, known);
        if (taken)
            peer_end(taken->pool->stack->owner, "a newer connection comes from the same address");
        known->thread = thread;
        return true;
    }
    known = malloc(sizeof *known);
    if (known)
        *known = (struct plain_flow){.flow = *flow, .thread = thread};
    return known && add_flow(shared, known);
}

static struct account *account_of(const struct server *first, const struct stack *stack)
{
    return registry_find(first->core.registry, &stack->sessions[0]->peer);
}

uint8_t server_thread_of(const struct server *first, const struct stack *stack)
{
    return account_of(first, stack)->thread;
}

bool server_adoption_concerns_all(const struct stack *stack)
{
    return stack->sessions[0]->receiving.cid.size == 0;
}

void server_adopt(struct server *first, struct stack *stack, usec_t now)
{
    struct account *account = account_of(first, stack);
    if (server_adoption_concerns_all(stack) &&
        !remember_flow(first->shared, &stack->flow, account->thread))
        stack_free(stack);
    else
        server_take_stack(first->shared->threads[account->thread], account, stack, now);
}

static uint8_t thread_of(const struct server *first, const struct flow *flow, struct bytes cid)
{
    if (cid.size > 0)
        return steering_thread_of_cid(first->core.threads.slots, cid.data);
    const struct plain_flow *known = find_flow(first->shared, flow);
    return known ? known->thread : 0;
}

bool server_pass_on(struct server *server, const struct flow *flow, const struct record *record,
                    uint8_t ecn)
{
    const struct server_core *core = &server->core;
    struct bytes cid = record->header.cid;
    /* A balancer cannot see into TLS, so the client has to dial again. */
    if (core->node != 0 && cid.size > 0 && cid.data[0] != core->node) {
        if (flow->transport == TRANSPORT_TCP)
            outbox_add(core->io->outbox, flow, (struct bytes){&core->node, NODE_NOTICE_SIZE},
                       (struct send_options){0});
        return false;
    }
    if (core->threads.workers <= 1 || core->threads.first)
        return false;
    uint8_t thread = thread_of(server, flow, cid);
    if (thread == 0 || thread > core->threads.workers)
        return false;
    if (!core->threads.pass_record(core->threads.context, thread, flow, span_bytes(record->whole),
                                   ecn))
        count_drop(core->io, DROP_WORKER_BUSY);
    return true;
}
