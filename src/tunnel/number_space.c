/* Keeps a sliding window of number spaces, and numbers their records. */
#include "dtlsvpn/tunnel/number_space.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

static size_t own_cid_size(const struct number_spaces *pool)
{
    return pool->session->receiving.cid.size;
}

static struct bytes peer_cid(const struct number_space *space)
{
    const struct cid *first = &space->pool->session->sending.cid;
    return (struct bytes){space->index == 0 ? first->bytes : space->peer_cid, first->size};
}

void number_spaces_init(struct number_spaces *pool, struct stack *stack, struct session *session)
{
    *pool = (struct number_spaces){.stack = stack,
                                   .session = session,
                                   .first = {.pool = pool, .window = &session->replay},
                                   .slices_used = {1}};
    assert(own_cid_size(pool) <= PATH_CID_MAX);
    memcpy(pool->first.own_cid, session->receiving.cid.bytes, own_cid_size(pool));
}

static void unregister(struct number_space *space)
{
    if (space->hh.tbl)
        HASH_DEL(*space->pool->table, space);
    free(space->acks);
}

static void drop_next(struct number_space *previous)
{
    struct number_space *space = previous->next;
    previous->next = space->next;
    unregister(space);
    free(space->window);
    free(space);
}

void number_spaces_clear(struct number_spaces *pool)
{
    while (pool->first.next)
        drop_next(&pool->first);
    unregister(&pool->first);
    *pool = (struct number_spaces){0};
}

static bool enter(struct number_space *space)
{
    struct number_spaces *pool = space->pool;
    const struct number_space *taken;
    HASH_FIND(hh, *pool->table, space->own_cid, own_cid_size(pool), taken);
    if (!taken)
        HASH_ADD(hh, *pool->table, own_cid, own_cid_size(pool), space);
    return space->hh.tbl != NULL;
}

bool number_spaces_register(struct number_spaces *pool, struct number_space **table)
{
    pool->table = table;
    return enter(&pool->first);
}

/* A client keeps them all, since it cannot know in which the server still sends. */
void number_spaces_trim(struct number_spaces *pool, number_space_test *is_needed,
                        const void *context)
{
    int oldest = pool->table ? pool->highest_heard - NUMBER_SPACES_BEHIND : 0;
    for (struct number_space *kept = &pool->first; kept->next && kept->next->index < oldest;) {
        if (is_needed(context, kept->next))
            kept = kept->next;
        else
            drop_next(kept);
    }
}

struct number_space *number_spaces_issue(struct number_spaces *pool)
{
    if (pool->highest == UINT8_MAX)
        return NULL;
    uint8_t index = (uint8_t)(pool->highest + 1);
    struct path_cids cids;
    struct number_space *space = calloc(1, sizeof *space);
    if (!space || !path_cids_derive(&pool->session->cid_secret, index, &cids)) {
        free(space);
        return NULL;
    }
    space->pool = pool;
    space->index = pool->highest = index;
    memcpy(space->own_cid, cids.by_sender[!pool->session->self], PATH_CID_MAX);
    memcpy(space->peer_cid, cids.by_sender[pool->session->self], PATH_CID_MAX);
    LL_APPEND(pool->first.next, space);
    return space;
}

/* A space that cannot be entered is a path that does not work, until it gets another socket. */
void number_spaces_extend(struct number_spaces *pool, unsigned ahead)
{
    assert(pool->table);
    for (struct number_space *space; pool->highest < pool->highest_heard + ahead &&
                                     (space = number_spaces_issue(pool)) != NULL;)
        (void)enter(space);
}

struct number_space *number_spaces_get(struct number_spaces *pool, uint8_t index)
{
    struct number_space *space = &pool->first;
    while (space && space->index != index)
        space = space->next;
    return space;
}

struct number_space *number_spaces_find(struct number_spaces *pool, struct bytes own_cid)
{
    struct number_space *space = own_cid.size == own_cid_size(pool) ? &pool->first : NULL;
    while (space && own_cid.size > 0 && memcmp(space->own_cid, own_cid.data, own_cid.size) != 0)
        space = space->next;
    return space;
}

void number_spaces_advance(struct number_spaces *pool, uint8_t index)
{
    if (index <= pool->highest_heard)
        return;
    pool->highest_heard = index;
    if (pool->table)
        number_spaces_extend(pool, NUMBER_SPACES_AHEAD);
}

/* There are as many slices as spaces, so one is free. */
static uint64_t draw_first_number(struct number_spaces *pool, const struct random_source *random)
{
    uint64_t bits;
    uint8_t slice;
    do {
        random_fill(random, &bits, sizeof bits);
        slice = (uint8_t)(bits >> SLICE_BITS);
    } while (pool->slices_used[slice / 8] >> slice % 8 & 1);
    pool->slices_used[slice / 8] |= (uint8_t)(1U << slice % 8);
    return (uint64_t)slice << SLICE_BITS | bits % SESSION_RECORDS_MAX;
}

struct record_number number_space_take(struct number_space *space,
                                       const struct random_source *random)
{
    if (space->index == 0)
        return (struct record_number){peer_cid(space), space->pool->session->next_sequence++};
    if (space->next_sequence == 0)
        space->next_sequence = draw_first_number(space->pool, random);
    return (struct record_number){peer_cid(space), space->next_sequence++};
}

uint64_t number_space_sent_end(const struct number_space *space)
{
    return space->index == 0 ? space->pool->session->next_sequence : space->next_sequence;
}

struct replay_window *number_space_window(struct number_space *space)
{
    if (!space->window)
        space->window = calloc(1, sizeof *space->window);
    return space->window;
}

static uint32_t name_of(struct bytes cid)
{
    struct reader reader = reader_of(cid);
    read_bytes(&reader, cid.size - sizeof(uint32_t));
    return read_u32(&reader);
}

uint32_t number_space_sending_name(const struct number_space *space)
{
    return name_of(peer_cid(space));
}

uint32_t number_space_receiving_name(const struct number_space *space)
{
    return name_of((struct bytes){space->own_cid, own_cid_size(space->pool)});
}
