/* Makes, finds and frees conversations and their parts, and accounts for their memory. */
#include "conversation.h"

#include "limits.h"

#include <assert.h>
#include <openssl/crypto.h>
#include <utlist.h>

static void *allocate(struct conversations *conversations, size_t size)
{
    void *memory = OPENSSL_zalloc(size);
    if (memory)
        conversations->memory += size;
    return memory;
}

static void release(struct conversations *conversations, void *memory, size_t size)
{
    if (!memory)
        return;
    assert(conversations->memory >= size);
    conversations->memory -= size;
    OPENSSL_clear_free(memory, size);
}

static void remove_first_space(struct conversations *conversations, struct record_stream *stream,
                               enum sender sender)
{
    struct traced_space *space = stream->spaces;
    stream->spaces = space->next;
    index_remove(&conversations->by_cid[sender], &space->by_cid);
    release(conversations, space->numbers, sizeof *space->numbers);
    release(conversations, space, sizeof *space + space->cid_size);
}

static void clear_stream(struct conversations *conversations, struct generation *generation,
                         enum sender sender)
{
    struct record_stream *stream = &generation->streams[sender];
    while (stream->spaces)
        remove_first_space(conversations, stream, sender);
    for (size_t i = 0; i < SECRET_KINDS; i++)
        record_key_wipe(&stream->keys[i]);
    *stream = (struct record_stream){0};
}

static void remove_generation(struct conversations *conversations,
                              struct conversation *conversation, struct generation *generation)
{
    index_remove(&conversations->by_random, &generation->by_random);
    DL_DELETE(conversation->generations, generation);
    for (struct generation *inner; generation; generation = inner) {
        inner = generation->inner;
        clear_stream(conversations, generation, SENT_BY_CLIENT);
        clear_stream(conversations, generation, SENT_BY_SERVER);
        release(conversations, generation, sizeof *generation);
    }
}

static void remove_path(struct conversations *conversations, struct conversation *conversation,
                        struct traced_path *path)
{
    index_remove(&conversations->by_ends, &path->by_ends);
    DL_DELETE(conversation->paths, path);
    release(conversations, path, sizeof *path);
}

struct conversation *conversation_add(struct conversations *conversations, usec_t now)
{
    struct conversation *conversation = allocate(conversations, sizeof *conversation);
    if (!conversation)
        return NULL;
    conversation->number = ++conversations->count;
    conversation->began_at = conversation->heard_at = now;
    DL_APPEND(conversations->list, conversation);
    return conversation;
}

/* The keys in use stay, however many handshakes fail beside them. */
static void limit_generations(struct conversations *conversations,
                              struct conversation *conversation)
{
    size_t count = 0;
    struct generation *stalest = NULL;
    for (struct generation *each = conversation->generations; each; each = each->next) {
        count++;
        if (each->serial != conversation->directions[SENT_BY_CLIENT].serial &&
            (!stalest || each->heard_at <= stalest->heard_at))
            stalest = each;
    }
    if (stalest && count >= CONVERSATION_GENERATIONS_MAX)
        remove_generation(conversations, conversation, stalest);
}

struct generation *conversation_add_generation(struct conversations *conversations,
                                               struct conversation *conversation, uint64_t serial,
                                               usec_t now)
{
    limit_generations(conversations, conversation);
    struct generation *generation = allocate(conversations, sizeof *generation);
    if (!generation)
        return NULL;
    generation->conversation = conversation;
    generation->serial = serial;
    generation->began_at = generation->heard_at = now;
    generation->finished = serial == 0;
    DL_PREPEND(conversation->generations, generation);
    return generation;
}

struct generation *conversation_add_layer(struct conversations *conversations,
                                          struct generation *outer, usec_t now)
{
    assert(!outer->inner && outer->layer + 1 < LAYERS_MAX);
    struct generation *inner = outer->inner = allocate(conversations, sizeof *inner);
    if (!inner)
        return NULL;
    inner->conversation = outer->conversation;
    inner->layer = outer->layer + 1;
    inner->serial = outer->serial;
    inner->began_at = now;
    conversations_set_cid(conversations, inner, SENT_BY_CLIENT, (struct bytes){0});
    conversations_set_cid(conversations, inner, SENT_BY_SERVER, (struct bytes){0});
    return inner;
}

static void limit_paths(struct conversations *conversations, struct conversation *conversation)
{
    size_t count = 0;
    struct traced_path *stalest = NULL;
    for (struct traced_path *each = conversation->paths; each; each = each->next) {
        count++;
        bool in_use = each == conversation->directions[SENT_BY_CLIENT].path ||
                      each == conversation->directions[SENT_BY_SERVER].path;
        if (!in_use && (!stalest || each->heard_at < stalest->heard_at))
            stalest = each;
    }
    if (stalest && count >= CONVERSATION_PATHS_MAX)
        remove_path(conversations, conversation, stalest);
}

struct traced_path *conversation_add_path(struct conversations *conversations,
                                          struct conversation *conversation,
                                          const struct ends *ends)
{
    limit_paths(conversations, conversation);
    struct traced_path *path = allocate(conversations, sizeof *path);
    if (!path)
        return NULL;
    path->conversation = conversation;
    path->number = ++conversation->path_count;
    path->ends = *ends;
    const struct traced_path *before = index_get(conversations->by_ends, ends, sizeof *ends);
    for (size_t i = 0; i < SENDERS; i++)
        path->directions[i].undated = before && before->conversation->directions[i].path == before;
    DL_APPEND(conversation->paths, path);
    index_put(&conversations->by_ends, &path->by_ends, path, &path->ends, sizeof path->ends);
    return path;
}

static size_t memory_of_fragments(const struct direction_stats *stats)
{
    size_t size = 0;
    for (size_t i = 0; i < REASSEMBLIES_MAX; i++)
        size += stats->reassembly.buffers[i].memory.size;
    return size;
}

struct span conversation_add_fragment(struct conversations *conversations,
                                      struct direction_stats *stats,
                                      const struct fragment *fragment, usec_t now)
{
    struct span whole;
    conversations->memory -= memory_of_fragments(stats);
    bool fits = reassembly_add(&stats->reassembly, fragment, &whole, now);
    conversations->memory += memory_of_fragments(stats);
    return fits ? whole : (struct span){0};
}

void conversation_remove(struct conversations *conversations, struct conversation *conversation)
{
    for (struct direction_stats *stats = conversation->directions;
         stats < conversation->directions + SENDERS; stats++) {
        conversations->memory -= memory_of_fragments(stats);
        reassembly_clear(&stats->reassembly);
        release(conversations, stats->history, sizeof *stats->history);
    }
    while (conversation->generations)
        remove_generation(conversations, conversation, conversation->generations);
    while (conversation->paths)
        remove_path(conversations, conversation, conversation->paths);
    index_remove(&conversations->by_instance, &conversation->by_instance);
    DL_DELETE(conversations->list, conversation);
    release(conversations, conversation, sizeof *conversation);
}

void conversation_heard(struct conversations *conversations, struct conversation *conversation,
                        usec_t now)
{
    conversation->heard_at = later(conversation->heard_at, now);
    DL_DELETE(conversations->list, conversation);
    DL_APPEND(conversations->list, conversation);
}

void conversation_set_instance(struct conversations *conversations,
                               struct conversation *conversation, uint64_t instance)
{
    if (instance == 0 || conversation->closed)
        return;
    index_remove(&conversations->by_instance, &conversation->by_instance);
    conversation->instance = instance;
    index_put(&conversations->by_instance, &conversation->by_instance, conversation,
              &conversation->instance, sizeof instance);
}

static int compare_numbers(const struct conversation *a, const struct conversation *b)
{
    return (a->number > b->number) - (a->number < b->number);
}

void conversations_sort_by_number(struct conversations *conversations)
{
    DL_SORT(conversations->list, compare_numbers);
}

struct traced_path *conversation_path(const struct conversation *conversation,
                                      const struct ends *ends)
{
    struct traced_path *path = conversation->paths;
    while (path && memcmp(&path->ends, ends, sizeof *ends) != 0)
        path = path->next;
    return path;
}

struct generation *conversation_generation(const struct conversation *conversation, uint64_t serial)
{
    struct generation *generation = conversation->generations;
    while (generation && generation->serial != serial)
        generation = generation->next;
    return generation;
}

static struct traced_space *add_space(struct conversations *conversations,
                                      struct generation *generation, enum sender sender,
                                      struct bytes cid, uint8_t index)
{
    struct traced_space *space = allocate(conversations, sizeof *space + cid.size);
    if (!space)
        return NULL;
    space->generation = generation;
    space->id = ++generation->conversation->space_count;
    space->index = index;
    space->cid_size = (uint8_t)cid.size;
    LL_APPEND(generation->streams[sender].spaces, space);
    if (cid.size > 0) {
        memcpy(space->cid, cid.data, cid.size);
        conversations->cid_sizes[sender][cid.size] = true;
        index_put(&conversations->by_cid[sender], &space->by_cid, space, space->cid, cid.size);
    }
    return space;
}

void conversations_set_cid(struct conversations *conversations, struct generation *generation,
                           enum sender sender, struct bytes cid)
{
    struct record_stream *stream = &generation->streams[sender];
    clear_stream(conversations, generation, sender);
    stream->cid_known = true;
    stream->cid.size = (uint8_t)cid.size;
    if (cid.size > 0)
        memcpy(stream->cid.bytes, cid.data, cid.size);
    add_space(conversations, generation, sender, cid, 0);
}

struct traced_space *conversations_add_unknown_cid(struct conversations *conversations,
                                                   struct generation *generation,
                                                   enum sender sender, struct bytes cid)
{
    struct record_stream *stream = &generation->streams[sender];
    const struct traced_space *each;
    size_t count;
    LL_COUNT(stream->spaces, each, count);
    if (count >= UNKNOWN_SPACES_MAX)
        remove_first_space(conversations, stream, sender);
    return add_space(conversations, generation, sender, cid, 0);
}

void conversations_extend_pool(struct conversations *conversations, struct generation *generation,
                               uint8_t index)
{
    unsigned wanted = MIN(index + (unsigned)POOL_SPACES_AHEAD, (unsigned)UINT8_MAX);
    struct path_cid_secret secret;
    if (generation->pool_size >= wanted || !generation_has_pool(generation) ||
        !path_cid_secret_init(&secret, &generation->source))
        return;
    struct path_cids cids;
    while (generation->pool_size < wanted &&
           path_cids_derive(&secret, (uint8_t)(generation->pool_size + 1), &cids)) {
        generation->pool_size++;
        for (enum sender sender = SENT_BY_CLIENT; sender <= SENT_BY_SERVER; sender++)
            add_space(conversations, generation, sender,
                      (struct bytes){cids.by_sender[sender], generation->streams[sender].cid.size},
                      generation->pool_size);
    }
    OPENSSL_cleanse(&secret, sizeof secret);
}

/* A pool is derived without the prefix, since the capture may lack the answer that names it. */
static struct traced_space *find_in_pool(const struct conversations *conversations,
                                         struct bytes rest)
{
    uint8_t cid[PATH_CID_MAX] = {0};
    size_t skipped = sizeof(struct cid_prefix);
    if (rest.size < sizeof cid)
        return NULL;
    memcpy(cid + skipped, rest.data + skipped, sizeof cid - skipped);
    struct traced_space *space = index_get(conversations->by_cid[SENT_BY_CLIENT], cid, sizeof cid);
    return space && space->index > 0 ? space : NULL;
}

struct traced_space *conversations_find_cid(const struct conversations *conversations,
                                            enum sender sender, struct bytes rest)
{
    struct traced_space *space = NULL;
    for (size_t size = MIN(rest.size, (size_t)CID_MAX); size > 0 && !space; size--)
        if (conversations->cid_sizes[sender][size])
            space = index_get(conversations->by_cid[sender], rest.data, size);
    return space || sender == SENT_BY_SERVER ? space : find_in_pool(conversations, rest);
}

struct record_numbers *conversations_numbers(struct conversations *conversations,
                                             struct traced_space *space)
{
    if (!space->numbers)
        space->numbers = allocate(conversations, sizeof *space->numbers);
    return space->numbers;
}

struct packet_history *conversations_history(struct conversations *conversations,
                                             struct direction_stats *stats)
{
    if (!stats->history)
        stats->history = allocate(conversations, sizeof *stats->history);
    return stats->history;
}
