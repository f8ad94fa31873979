/* Makes, finds and frees conversations and their parts, and accounts for their memory. */
#include "conversation.h"

#include "limits.h"

#include <openssl/crypto.h>
#include <utlist.h>

static void *take_memory(struct conversations *conversations, size_t size)
{
    void *memory = OPENSSL_zalloc(size);
    if (memory)
        conversations->memory += size;
    return memory;
}

static void return_memory(struct conversations *conversations, void *memory, size_t size)
{
    conversations->memory -= size;
    OPENSSL_clear_free(memory, size);
}

static void clear_stream(struct conversations *conversations, struct generation *generation,
                         enum sender sender)
{
    struct record_stream *stream = &generation->streams[sender];
    index_remove(&conversations->by_cid[sender], &stream->by_cid);
    record_key_wipe(&stream->key);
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
        return_memory(conversations, generation, sizeof *generation);
    }
}

static void remove_traced_path(struct conversations *conversations,
                               struct conversation *conversation, struct traced_path *traced_path)
{
    index_remove(&conversations->by_ends, &traced_path->by_ends);
    DL_DELETE(conversation->traced_paths, traced_path);
    return_memory(conversations, traced_path, sizeof *traced_path);
}

struct conversation *conversation_add(struct conversations *conversations, usec_t now)
{
    struct conversation *conversation = take_memory(conversations, sizeof *conversation);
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
    struct generation *generation = take_memory(conversations, sizeof *generation);
    if (!generation)
        return NULL;
    generation->conversation = conversation;
    generation->serial = serial;
    generation->began_at = generation->heard_at = now;
    generation->over = serial == 0;
    DL_PREPEND(conversation->generations, generation);
    return generation;
}

struct generation *conversation_add_layer(struct conversations *conversations,
                                          struct generation *outer, usec_t now)
{
    struct generation *inner = outer->inner = take_memory(conversations, sizeof *inner);
    if (!inner)
        return NULL;
    inner->conversation = outer->conversation;
    inner->layer = outer->layer + 1;
    inner->serial = outer->serial;
    inner->began_at = now;
    return inner;
}

static void limit_traced_paths(struct conversations *conversations,
                               struct conversation *conversation)
{
    size_t count = 0;
    struct traced_path *stalest = NULL;
    for (struct traced_path *each = conversation->traced_paths; each; each = each->next) {
        count++;
        bool in_use = each == conversation->directions[SENT_BY_CLIENT].traced_path ||
                      each == conversation->directions[SENT_BY_SERVER].traced_path;
        if (!in_use && (!stalest || each->heard_at < stalest->heard_at))
            stalest = each;
    }
    if (stalest && count >= CONVERSATION_TRACED_PATHS_MAX)
        remove_traced_path(conversations, conversation, stalest);
}

struct traced_path *conversation_add_traced_path(struct conversations *conversations,
                                                 struct conversation *conversation,
                                                 const struct ends *ends)
{
    limit_traced_paths(conversations, conversation);
    struct traced_path *traced_path = take_memory(conversations, sizeof *traced_path);
    if (!traced_path)
        return NULL;
    traced_path->conversation = conversation;
    traced_path->number = ++conversation->traced_path_count;
    traced_path->ends = *ends;
    DL_APPEND(conversation->traced_paths, traced_path);
    index_put(&conversations->by_ends, &traced_path->by_ends, traced_path, &traced_path->ends,
              sizeof traced_path->ends);
    return traced_path;
}

static size_t memory_of_fragments(const struct direction_stats *direction_stats)
{
    size_t size = 0;
    for (size_t i = 0; i < REASSEMBLIES_MAX; i++)
        size += direction_stats->reassembly.wholes[i].memory.size;
    return size;
}

struct span conversation_add_fragment(struct conversations *conversations,
                                      struct direction_stats *direction_stats,
                                      const struct fragment *fragment, usec_t now)
{
    struct span whole;
    conversations->memory -= memory_of_fragments(direction_stats);
    bool fits = reassembly_add(&direction_stats->reassembly, fragment, &whole, now);
    conversations->memory += memory_of_fragments(direction_stats);
    return fits ? whole : (struct span){0};
}

void conversation_remove(struct conversations *conversations, struct conversation *conversation)
{
    for (struct direction_stats *direction_stats = conversation->directions;
         direction_stats < conversation->directions + SENDERS; direction_stats++) {
        conversations->memory -= memory_of_fragments(direction_stats);
        reassembly_clear(&direction_stats->reassembly);
    }
    while (conversation->generations)
        remove_generation(conversations, conversation, conversation->generations);
    while (conversation->traced_paths)
        remove_traced_path(conversations, conversation, conversation->traced_paths);
    index_remove(&conversations->by_instance, &conversation->by_instance);
    DL_DELETE(conversations->list, conversation);
    return_memory(conversations, conversation, sizeof *conversation);
}

void conversation_heard(struct conversations *conversations, struct conversation *conversation,
                        usec_t now)
{
    conversation->heard_at = now;
    DL_DELETE(conversations->list, conversation);
    DL_APPEND(conversations->list, conversation);
}

static int compare_numbers(const struct conversation *a, const struct conversation *b)
{
    return (a->number > b->number) - (a->number < b->number);
}

void conversations_sort_by_number(struct conversations *conversations)
{
    DL_SORT(conversations->list, compare_numbers);
}

struct traced_path *conversation_traced_path(const struct conversation *conversation,
                                             const struct ends *ends)
{
    struct traced_path *traced_path = conversation->traced_paths;
    while (traced_path && memcmp(&traced_path->ends, ends, sizeof *ends) != 0)
        traced_path = traced_path->next;
    return traced_path;
}

struct generation *conversation_generation(const struct conversation *conversation, uint64_t serial)
{
    struct generation *generation = conversation->generations;
    while (generation && generation->serial != serial)
        generation = generation->next;
    return generation;
}

void conversations_set_cid(struct conversations *conversations, struct generation *generation,
                           enum sender sender, struct bytes cid)
{
    struct record_stream *stream = &generation->streams[sender];
    clear_stream(conversations, generation, sender);
    stream->cid_known = true;
    if (cid.size == 0)
        return;
    stream->cid.size = (uint8_t)cid.size;
    memcpy(stream->cid.bytes, cid.data, cid.size);
    conversations->cid_sizes[sender][cid.size] = true;
    index_put(&conversations->by_cid[sender], &stream->by_cid, generation, stream->cid.bytes,
              cid.size);
}

struct generation *conversations_find_cid(const struct conversations *conversations,
                                          enum sender sender, struct bytes rest)
{
    struct generation *generation = NULL;
    for (size_t size = MIN(rest.size, (size_t)CID_MAX); size > 0 && !generation; size--)
        if (conversations->cid_sizes[sender][size])
            generation = index_get(conversations->by_cid[sender], rest.data, size);
    return generation;
}
