/* A window of the ids that have arrived, and a table of the packets that wait. */
#include "dtlsvpn/multipath/reorder.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/timers.h"

#include <utlist.h>

enum { WORD_BITS = 64, BUCKETS = 1000 };

struct reorder_window {
    uint64_t arrived[DUPLICATE_WINDOW / WORD_BITS]; /* a ring of bits, from `complete` to `end` */
    struct held_packet *buckets[BUCKETS];
};

void reorder_init(struct reorder *reorder, struct buffer_pool *pool, uint32_t first_id)
{
    /* Ids just before the first must not be negative. */
    uint64_t first = (UINT64_C(1) << PACKET_ID_BITS) + (first_id & PACKET_ID_MASK);
    *reorder = (struct reorder){.memory.pool = pool, .complete = first, .end = first};
}

/* The id with these low bits that lies nearest to the end. */
static uint64_t extend(const struct reorder *reorder, uint32_t id)
{
    uint64_t lowest = reorder->end - PACKET_ID_MASK / 2;
    return lowest + ((id - lowest) & PACKET_ID_MASK);
}

static uint64_t *word_of(const struct reorder *reorder, uint64_t id)
{
    return &reorder->window->arrived[id % DUPLICATE_WINDOW / WORD_BITS];
}

static uint64_t bit_of(uint64_t id)
{
    return UINT64_C(1) << id % WORD_BITS;
}

static bool has_arrived(const struct reorder *reorder, uint64_t id)
{
    return id < reorder->complete || (id < reorder->end && *word_of(reorder, id) & bit_of(id));
}

/* A word at a time, since the peer chooses how far its ids jump. */
static void forget_below(struct reorder *reorder, uint64_t oldest)
{
    for (uint64_t id = reorder->complete; id < MIN(oldest, reorder->end);) {
        uint64_t count = MIN(WORD_BITS - id % WORD_BITS, oldest - id);
        *word_of(reorder, id) &= ~(UINT64_MAX >> (WORD_BITS - count) << id % WORD_BITS);
        id += count;
    }
    reorder->complete = oldest;
}

/* Bits are cleared as `complete` passes them, so the ring is ready for the ids to come. */
static void mark_arrived(struct reorder *reorder, uint64_t id)
{
    if (id >= reorder->complete + DUPLICATE_WINDOW)
        forget_below(reorder, id + 1 - DUPLICATE_WINDOW);
    *word_of(reorder, id) |= bit_of(id);
    reorder->end = MAX(reorder->end, id + 1);
    for (; has_arrived(reorder, reorder->complete); reorder->complete++)
        *word_of(reorder, reorder->complete) &= ~bit_of(reorder->complete);
}

static struct held_packet **link_to(const struct reorder *reorder, uint64_t id)
{
    struct held_packet **link = &reorder->window->buckets[id % BUCKETS];
    while (*link && (*link)->id != id)
        link = &(*link)->in_bucket;
    return link;
}

static struct held_packet *insert(struct reorder *reorder, uint64_t id, struct bytes packet)
{
    struct held_packet *held = buffer_get(&reorder->memory, sizeof *held + packet.size);
    if (!held)
        return NULL;
    struct held_packet **bucket = &reorder->window->buckets[id % BUCKETS];
    *held = (struct held_packet){.id = id, .in_bucket = *bucket, .size = (uint16_t)packet.size};
    if (packet.size > 0)
        memcpy(held->data, packet.data, packet.size);
    return *bucket = held;
}

/* Returns the packet that has been waiting for the missing one. */
static struct held_packet *remove_missing(struct reorder *reorder, struct held_packet *missing)
{
    struct held_packet *successor = missing->successor;
    *link_to(reorder, missing->id) = missing->in_bucket;
    DL_DELETE(reorder->missing, missing);
    buffer_put(&reorder->memory, missing, sizeof *missing);
    return successor;
}

static void release(struct reorder *reorder, struct held_packet *first)
{
    for (struct held_packet *held = first; held; held = held->successor) {
        *link_to(reorder, held->id) = held->in_bucket;
        DL_APPEND(reorder->released, held);
    }
}

/* What a packet must wait for, or NULL. Only a peer that lies gives one packet two successors. */
static struct held_packet *find_predecessor(struct reorder *reorder, uint64_t id, usec_t deadline)
{
    struct held_packet *predecessor = *link_to(reorder, id);
    if (predecessor || has_arrived(reorder, id))
        return predecessor && !predecessor->successor ? predecessor : NULL;
    predecessor = insert(reorder, id, (struct bytes){0});
    if (predecessor) {
        predecessor->deadline = deadline;
        DL_APPEND(reorder->missing, predecessor);
    }
    return predecessor;
}

static bool open_window(struct reorder *reorder)
{
    if (!reorder->window) {
        reorder->window = buffer_get(&reorder->memory, sizeof *reorder->window);
        if (reorder->window)
            memset(reorder->window, 0, sizeof *reorder->window);
    }
    return reorder->window != NULL;
}

enum reorder_verdict reorder_add(struct reorder *reorder, struct packet_number number,
                                 struct bytes packet, uint8_t ecn, usec_t max_wait, usec_t now)
{
    uint64_t id = extend(reorder, number.id);
    if (has_arrived(reorder, id))
        return REORDER_DUPLICATE;
    if (!reorder->window && (id == reorder->end || !open_window(reorder))) {
        reorder->complete = reorder->end = id + 1;
        return REORDER_DELIVER;
    }
    reorder->used_at = id == reorder->complete && id == reorder->end ? reorder->used_at : now;
    mark_arrived(reorder, id);

    struct held_packet *missing = reorder->missing ? *link_to(reorder, id) : NULL;
    struct held_packet *successor = missing ? remove_missing(reorder, missing) : NULL;
    struct held_packet *predecessor =
        number.distance > 0 ? find_predecessor(reorder, id - number.distance, now + max_wait)
                            : NULL;
    struct held_packet *held = predecessor ? insert(reorder, id, packet) : NULL;
    if (!held) {
        release(reorder, successor);
        return REORDER_DELIVER;
    }
    held->ecn = ecn;
    held->successor = successor;
    predecessor->successor = held;
    return REORDER_HELD;
}

static void close_window(struct reorder *reorder)
{
    if (reorder->window)
        buffer_put(&reorder->memory, reorder->window, sizeof *reorder->window);
    reorder->window = NULL;
    reorder->complete = reorder->end;
    buffer_pool_trim(reorder->memory.pool);
}

/* An id that has left the window can no longer arrive. Giving up on it also keeps the buckets
 * short, whatever ids the peer chooses. */
static bool is_worth_waiting(const struct reorder *reorder, const struct held_packet *missing,
                             usec_t now)
{
    return now < missing->deadline && missing->id >= reorder->complete;
}

usec_t reorder_advance(struct reorder *reorder, usec_t now)
{
    bool overdrawn = buffer_account_is_overdrawn(&reorder->memory);
    while (reorder->missing && (overdrawn || !is_worth_waiting(reorder, reorder->missing, now)))
        release(reorder, remove_missing(reorder, reorder->missing));
    if (reorder->missing || !reorder->window)
        return reorder->missing ? reorder->missing->deadline : NEVER;
    /* A missing packet may come for as long as its sender keeps it. */
    usec_t idle_at =
        reorder->used_at + (reorder->complete < reorder->end ? PACKET_LIFETIME : BUFFERS_IDLE_TIME);
    if (now < idle_at)
        return idle_at;
    close_window(reorder);
    return NEVER;
}

void reorder_free_released(struct reorder *reorder)
{
    for (struct held_packet *next; reorder->released; reorder->released = next) {
        next = reorder->released->next;
        buffer_put(&reorder->memory, reorder->released,
                   sizeof *reorder->released + reorder->released->size);
    }
}

size_t reorder_clear(struct reorder *reorder)
{
    while (reorder->missing)
        release(reorder, remove_missing(reorder, reorder->missing));
    size_t count = 0;
    for (const struct held_packet *each = reorder->released; each; each = each->next)
        count++;
    reorder_free_released(reorder);
    close_window(reorder);
    return count;
}
