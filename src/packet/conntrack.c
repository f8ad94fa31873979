/* A hash table of flows, and for each state a list in the order in which they will time out. */
#include "dtlsvpn/packet/conntrack.h"

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

static const usec_t timeouts[FLOW_STATE_COUNT] = {
    [FLOW_OUTBOUND] = CONNTRACK_TIMEOUT,
    [FLOW_INBOUND] = CONNTRACK_TIMEOUT,
    [FLOW_ESTABLISHED] = CONNTRACK_TIMEOUT_ESTABLISHED,
    [FLOW_CLOSING] = CONNTRACK_TIMEOUT,
    [FLOW_FRAGMENTS] = CONNTRACK_TIMEOUT_FRAGMENTS,
};

struct tracked_flow {
    struct five_tuple tuple;
    enum flow_state state;
    usec_t expires_at;
    struct tracked_flow *next;
    struct tracked_flow *prev;
    UT_hash_handle hh;
};

static bool has_room(const struct conntrack *conntrack, enum flow_state state)
{
    size_t count = conntrack->counts[state];
    return count < FLOWS_GUARANTEED ||
           (count < FLOWS_PER_CLIENT_MAX && conntrack->pool->taken[state] < FLOWS_SHARED_MAX);
}

static void enlist(struct conntrack *conntrack, struct tracked_flow *flow)
{
    DL_APPEND(conntrack->by_age[flow->state], flow);
    if (++conntrack->counts[flow->state] > FLOWS_GUARANTEED)
        conntrack->pool->taken[flow->state]++;
}

static void delist(struct conntrack *conntrack, struct tracked_flow *flow)
{
    assert(conntrack->counts[flow->state] > 0);
    DL_DELETE(conntrack->by_age[flow->state], flow);
    if (conntrack->counts[flow->state]-- > FLOWS_GUARANTEED)
        conntrack->pool->taken[flow->state]--;
}

static void forget_oldest(struct conntrack *conntrack, enum flow_state state)
{
    struct tracked_flow *flow = conntrack->by_age[state];
    assert(flow && flow->state == state);
    delist(conntrack, flow);
    HASH_DEL(conntrack->table, flow);
    free(flow);
}

/* Packets come in runs, so the newest flow of a state is tried before the table. */
static struct tracked_flow *look_up(const struct conntrack *conntrack,
                                    const struct five_tuple *tuple)
{
    struct tracked_flow *flow;
    for (enum flow_state state = 0; conntrack->table && state <= FLOW_ESTABLISHED; state++) {
        flow = conntrack->by_age[state];
        if (flow && memcmp(&flow->prev->tuple, tuple, sizeof *tuple) == 0)
            return flow->prev;
    }
    HASH_FIND(hh, conntrack->table, tuple, sizeof *tuple, flow);
    return flow;
}

static struct tracked_flow *add(struct conntrack *conntrack, const struct five_tuple *tuple)
{
    struct tracked_flow *flow = calloc(1, sizeof *flow);
    if (!flow)
        return NULL;
    flow->tuple = *tuple;
    HASH_ADD(hh, conntrack->table, tuple, sizeof flow->tuple, flow);
    if (flow->hh.tbl)
        return flow;
    free(flow);
    return NULL;
}

enum flow_state conntrack_find(struct conntrack *conntrack, const struct five_tuple *tuple,
                               usec_t now)
{
    const struct tracked_flow *flow = look_up(conntrack, tuple);
    return flow && now < flow->expires_at ? flow->state : FLOW_UNKNOWN;
}

void conntrack_set(struct conntrack *conntrack, const struct five_tuple *tuple,
                   enum flow_state state, usec_t now)
{
    struct tracked_flow *flow = look_up(conntrack, tuple);
    if (flow)
        delist(conntrack, flow);
    else
        flow = add(conntrack, tuple);
    if (!flow)
        return;
    if (!has_room(conntrack, state))
        forget_oldest(conntrack, state);
    flow->state = state;
    flow->expires_at = now + timeouts[state];
    enlist(conntrack, flow);
}

void conntrack_expire(struct conntrack *conntrack, usec_t now)
{
    for (enum flow_state state = 0; state < FLOW_STATE_COUNT; state++) {
        while (conntrack->table && conntrack->by_age[state] &&
               now >= conntrack->by_age[state]->expires_at)
            forget_oldest(conntrack, state);
    }
}
