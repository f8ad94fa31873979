/* Deficit round robin over flows, each with its own CoDel (RFC 8289). */
#include "dtlsvpn/multipath/fq_codel.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ecn.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <utlist.h>

struct slot {
    struct slot *next;
    usec_t added_at;
    size_t size;
    uint8_t packet[];
};

struct codel {
    bool dropping;
    unsigned count; /* of signals, which come closer together as it grows */
    unsigned last_count;
    usec_t late_from; /* when waits above the target begin to count; 0 while they are short */
    usec_t signal_at;
};

struct flow_queue {
    struct slot *first;
    struct slot *last;
    size_t bytes;
    ptrdiff_t deficit;
    struct codel codel;
    struct flow_queue *next;
    struct flow_queue *prev; /* NULL while it is in neither list */
};

struct fq_codel {
    size_t packet_size_max; /* and so the quantum */
    uint64_t *dropped;
    size_t count;
    struct flow_queue *new_flows;
    struct flow_queue *old_flows;
    struct flow_queue flows[QUEUE_FLOWS_MAX];
    struct slot *free_slots; /* are used again first, so a short queue touches few pages */
    size_t slots_touched;
    alignas(struct slot) uint8_t memory[];
};

static size_t slot_size(size_t packet_size_max)
{
    return roundup(sizeof(struct slot) + packet_size_max, alignof(struct slot));
}

struct fq_codel *fq_codel_new(size_t packet_size_max, uint64_t *dropped)
{
    struct fq_codel *queue = malloc(sizeof *queue + QUEUE_PACKETS_MAX * slot_size(packet_size_max));
    if (!queue)
        return NULL;
    *queue = (struct fq_codel){.packet_size_max = packet_size_max};
    queue->dropped = dropped;
    return queue;
}

void fq_codel_free(struct fq_codel *queue)
{
    free(queue);
}

bool fq_codel_is_empty(const struct fq_codel *queue)
{
    return queue->count == 0;
}

/* The slot is free from now on, but keeps its packet until it is used again. */
static struct slot *take_first(struct fq_codel *queue, struct flow_queue *flow)
{
    assert(flow->first && queue->count > 0);
    struct slot *slot = flow->first;
    flow->first = slot->next;
    flow->bytes -= slot->size;
    queue->count--;
    LL_PREPEND(queue->free_slots, slot);
    return slot;
}

/* Several at a time, or a flood would cost a search for each of its packets. */
static void shorten_longest(struct fq_codel *queue)
{
    enum { DROPS_MAX = 16 };
    struct flow_queue *longest = queue->flows;
    for (struct flow_queue *flow = queue->flows; flow < queue->flows + QUEUE_FLOWS_MAX; flow++)
        longest = flow->bytes > longest->bytes ? flow : longest;
    size_t half = longest->bytes / 2;
    for (size_t i = 0; i < DROPS_MAX && longest->bytes > half; i++) {
        take_first(queue, longest);
        ++*queue->dropped;
    }
}

static struct slot *claim_slot(struct fq_codel *queue)
{
    if (!queue->free_slots && queue->slots_touched < QUEUE_PACKETS_MAX)
        return (void *)(queue->memory + queue->slots_touched++ * slot_size(queue->packet_size_max));
    while (!queue->free_slots)
        shorten_longest(queue);
    struct slot *slot = queue->free_slots;
    queue->free_slots = slot->next;
    return slot;
}

uint8_t *fq_codel_add(struct fq_codel *queue, uint32_t hash, size_t size, usec_t now)
{
    if (size > queue->packet_size_max)
        return NULL;
    struct slot *slot = claim_slot(queue);
    *slot = (struct slot){.added_at = now, .size = size};
    struct flow_queue *flow = &queue->flows[hash % QUEUE_FLOWS_MAX];
    *(flow->first ? &flow->last->next : &flow->first) = slot;
    flow->last = slot;
    flow->bytes += size;
    queue->count++;
    if (!flow->prev) {
        flow->deficit = (ptrdiff_t)queue->packet_size_max;
        DL_APPEND(queue->new_flows, flow);
    }
    return slot->packet;
}

/* INTERVAL over the square root of `count`, by Heron's method. */
static usec_t signal_spacing(unsigned count)
{
    usec_t square = CODEL_INTERVAL * CODEL_INTERVAL / count;
    usec_t root = CODEL_INTERVAL;
    while (root * root > square)
        root = (root + square / root) / 2;
    return root;
}

/* Whether a packet that leaves now is to tell its sender of congestion. */
static bool codel_signals(struct codel *codel, bool late, usec_t now)
{
    if (!late) {
        codel->late_from = 0;
        codel->dropping = false;
        return false;
    }
    codel->late_from = codel->late_from ?: now + CODEL_INTERVAL;
    if (now < (codel->dropping ? codel->signal_at : codel->late_from))
        return false;
    if (codel->dropping) {
        codel->count++;
    } else { /* goes on at the rate that worked last time, if that was not long ago */
        unsigned needed = codel->count - codel->last_count;
        codel->count = needed > 1 && now < codel->signal_at + 16 * CODEL_INTERVAL ? needed : 1;
        codel->last_count = codel->count;
        codel->signal_at = now;
        codel->dropping = true;
    }
    codel->signal_at += signal_spacing(codel->count);
    return true;
}

static struct slot *take_from(struct fq_codel *queue, struct flow_queue *flow, usec_t now)
{
    while (flow->first) {
        struct slot *slot = take_first(queue, flow);
        /* On a very slow link even a single packet takes longer than the target. */
        bool late = now - slot->added_at >= CODEL_TARGET && flow->bytes > queue->packet_size_max;
        if (!codel_signals(&flow->codel, late, now) || ecn_carry_in(slot->packet, ECN_CE))
            return slot;
        ++*queue->dropped;
    }
    return NULL;
}

struct bytes fq_codel_take(struct fq_codel *queue, usec_t now)
{
    while (queue->new_flows || queue->old_flows) {
        struct flow_queue **list = queue->new_flows ? &queue->new_flows : &queue->old_flows;
        struct flow_queue *flow = *list;
        struct slot *slot = flow->deficit > 0 ? take_from(queue, flow, now) : NULL;
        if (slot) {
            flow->deficit -= (ptrdiff_t)slot->size;
            return (struct bytes){slot->packet, slot->size};
        }
        /* A new flow that has emptied goes round once more, or it could starve the old ones. */
        bool stays = flow->deficit <= 0 || list == &queue->new_flows;
        if (flow->deficit <= 0)
            flow->deficit += (ptrdiff_t)queue->packet_size_max;
        DL_DELETE(*list, flow);
        flow->prev = NULL;
        if (stays)
            DL_APPEND(queue->old_flows, flow);
    }
    return (struct bytes){0};
}
