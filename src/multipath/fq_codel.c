/* Deficit round robin over flows. */
#include "dtlsvpn/multipath/fq_codel.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ecn.h"

#include <assert.h>
#include <utlist.h>

enum {
    QUANTUM = 1500,
    DROPS_AT_ONCE = 16, /* or a flood would cost a search for each of its packets */
    SORTED_MAX = 256,   /* which bounds the work for a lost packet */
};

static bool is_empty(const struct flow_queue *flow)
{
    return !flow->lost.first && !flow->fresh.first;
}

bool flow_queue_is_sparse(const struct flow_queue *flow, usec_t now)
{
    return flow->sparse_until < now + SPARSE_BURST;
}

static void unlist(struct fq_codel *queue, struct flow_queue *flow)
{
    struct flow_queue **list = flow->is_new ? &queue->new_flows : &queue->old_flows;
    assert(flow != *list || flow->next || flow->prev == flow);
    if (flow->prev)
        DL_DELETE(*list, flow);
    flow->prev = NULL;
}

static void enlist(struct fq_codel *queue, struct flow_queue *flow, bool is_new)
{
    struct flow_queue **list = is_new ? &queue->new_flows : &queue->old_flows;
    unlist(queue, flow);
    flow->is_new = is_new;
    assert(!*list || (*list)->prev);
    DL_APPEND(*list, flow);
}

static void free_flow(struct fq_codel *queue, struct flow_queue *flow)
{
    unlist(queue, flow);
    HASH_DEL(queue->flows, flow);
    buffer_put(queue->memory, flow, sizeof *flow);
}

static struct kept_packet *take_first(struct fq_codel *queue, struct flow_queue *flow,
                                      struct packet_list *list)
{
    assert(list->first && queue->count > 0);
    struct kept_packet *packet = packet_list_remove(list, NULL);
    queue->count--;
    if (list == &flow->fresh) {
        flow->bytes -= packet->size;
        queue->bytes -= kept_packet_footprint(packet->size);
    }
    return packet;
}

static void drop(struct fq_codel *queue, struct kept_packet *packet, enum drop reason)
{
    queue->drops->count[reason]++;
    kept_packet_free(queue->memory, packet);
}

void fq_codel_clear(struct fq_codel *queue, enum drop reason)
{
    while (queue->flows) {
        struct flow_queue *flow = queue->flows;
        while (!is_empty(flow))
            drop(queue, take_first(queue, flow, flow->lost.first ? &flow->lost : &flow->fresh),
                 reason);
        free_flow(queue, flow);
    }
}

static struct flow_queue *find_idle(const struct fq_codel *queue)
{
    struct flow_queue *flow = queue->flows;
    while (flow && !is_empty(flow))
        flow = flow->hh.next;
    return flow;
}

struct flow_queue *fq_codel_flow(struct fq_codel *queue, uint32_t hash)
{
    struct flow_queue *flow;
    HASH_FIND_BYHASHVALUE(hh, queue->flows, &hash, sizeof hash, hash, flow);
    if (flow)
        return flow;
    struct flow_queue *idle = HASH_COUNT(queue->flows) >= QUEUE_FLOWS_MAX ? find_idle(queue) : NULL;
    if (idle)
        free_flow(queue, idle);
    if (HASH_COUNT(queue->flows) < QUEUE_FLOWS_MAX)
        flow = buffer_get(queue->memory, sizeof *flow);
    if (!flow)
        return queue->flows;
    *flow = (struct flow_queue){.hash = hash};
    HASH_ADD_BYHASHVALUE(hh, queue->flows, hash, sizeof hash, hash, flow);
    if (flow->hh.tbl)
        return flow;
    buffer_put(queue->memory, flow, sizeof *flow);
    return queue->flows;
}

static bool give_up_lost(struct fq_codel *queue)
{
    struct flow_queue *flow = queue->flows;
    while (flow && !flow->lost.first)
        flow = flow->hh.next;
    for (size_t i = 0; flow && flow->lost.first && i < DROPS_AT_ONCE; i++)
        drop(queue, take_first(queue, flow, &flow->lost), DROP_GIVEN_UP);
    return flow != NULL;
}

bool fq_codel_shorten(struct fq_codel *queue)
{
    struct flow_queue *longest = queue->flows;
    for (struct flow_queue *flow = queue->flows; flow; flow = flow->hh.next)
        longest = flow->bytes > longest->bytes ? flow : longest;
    if (!longest ||
        longest->bytes == 0) /* a repair is worth more than the connection's new packets */
        return buffer_account_is_overdrawn(queue->memory) && give_up_lost(queue);
    size_t half = longest->bytes / 2;
    for (size_t i = 0; i < DROPS_AT_ONCE && longest->bytes > half; i++)
        drop(queue, take_first(queue, longest, &longest->fresh), DROP_CONGESTION);
    return true;
}

/* RFC 8290 has an emptied flow wait for one more turn, so that it cannot starve the others. No
 * turns pass while a path stalls, so a sparse flow is excused. */
static void count_in(struct fq_codel *queue, struct flow_queue *flow, usec_t now)
{
    if (!flow->prev || (is_empty(flow) && flow_queue_is_sparse(flow, now))) {
        flow->deficit = QUANTUM;
        enlist(queue, flow, true);
    }
    queue->count++;
}

struct kept_packet *fq_codel_add(struct fq_codel *queue, struct flow_queue *flow, size_t size,
                                 usec_t now)
{
    size_t footprint = kept_packet_footprint(size);
    struct kept_packet *packet = NULL;
    do {
        if (queue->bytes + footprint <= QUEUE_SIZE_MAX)
            packet = buffer_get(queue->memory, footprint);
    } while (!packet && fq_codel_shorten(queue));
    if (!packet) {
        queue->drops->count[DROP_CONGESTION]++;
        return NULL;
    }
    *packet =
        (struct kept_packet){.queued_at = now, .flow_hash = flow->hash, .size = (uint16_t)size};
    count_in(queue, flow, now);
    if (queue->sparse_first && is_empty(flow) && flow_queue_is_sparse(flow, now)) {
        flow->deficit = QUANTUM;
        enlist(queue, flow, true);
    }
    packet_list_append(&flow->fresh, packet);
    flow->bytes += packet->size;
    queue->bytes += footprint;
    flow->sparse_until = between(now, flow->sparse_until, now + 2 * SPARSE_BURST) +
                         size * SECOND / SPARSE_BYTES_PER_SECOND;
    return packet;
}

/* The receiver waits for the oldest, so one that is lost twice must not go behind all others. */
static void insert_by_age(struct packet_list *list, struct kept_packet *packet)
{
    if (!list->first || list->last->queued_at <= packet->queued_at) {
        packet_list_append(list, packet);
        return;
    }
    struct kept_packet **link = &list->first;
    for (size_t i = 0; i < SORTED_MAX && (*link)->queued_at <= packet->queued_at; i++)
        link = &(*link)->next;
    packet->next = *link;
    *link = packet;
}

void fq_codel_add_lost(struct fq_codel *queue, struct kept_packet *packet, usec_t now)
{
    struct flow_queue *flow = fq_codel_flow(queue, packet->flow_hash);
    if (!flow) {
        drop(queue, packet, DROP_GIVEN_UP);
        return;
    }
    count_in(queue, flow, now);
    insert_by_age(&flow->lost, packet);
}

struct flow_queue *fq_codel_next(struct fq_codel *queue)
{
    while (queue->count > 0) {
        struct flow_queue *flow = queue->new_flows ?: queue->old_flows;
        assert(flow);
        if (flow->deficit > 0 && !is_empty(flow))
            return flow;
        if (flow->deficit > 0 && !flow->is_new) {
            unlist(queue, flow);
        } else {
            flow->deficit += flow->deficit <= 0 ? QUANTUM : 0;
            enlist(queue, flow, false);
        }
    }
    return NULL;
}

static bool passes(struct flow_queue *flow, struct kept_packet *packet,
                   const struct codel_settings *settings, usec_t now)
{
    /* On a very slow link even a single packet takes longer than the target. */
    usec_t wait = flow->bytes > QUANTUM ? now - packet->queued_at : 0;
    enum codel_verdict verdict = codel_judge(&flow->codel, settings, wait, now);
    return verdict == CODEL_PASS ||
           (verdict == CODEL_SIGNAL && ecn_carry_in(kept_packet_ip(packet), ECN_CE));
}

struct kept_packet *fq_codel_take(struct fq_codel *queue, const struct codel_settings *settings,
                                  struct flow_queue **flow, usec_t now)
{
    struct flow_queue *from = *flow = fq_codel_next(queue);
    if (!from)
        return NULL;
    bool lost = from->lost.first != NULL;
    struct kept_packet *packet = take_first(queue, from, lost ? &from->lost : &from->fresh);
    if (now - packet->queued_at > PACKET_LIFETIME) {
        drop(queue, packet, DROP_GIVEN_UP);
        return NULL;
    }
    if (!lost && !passes(from, packet, settings, now)) {
        drop(queue, packet, DROP_CONGESTION);
        return NULL;
    }
    from->deficit -= packet->size;
    return packet;
}
