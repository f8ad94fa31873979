/* Makes, finds and frees stories and their parts, and accounts for their memory. */
#include "story.h"

#include "bounds.h"

#include <openssl/crypto.h>
#include <utlist.h>

static void *take_memory(struct stories *stories, size_t size)
{
    void *memory = OPENSSL_zalloc(size);
    if (memory)
        stories->memory += size;
    return memory;
}

static void return_memory(struct stories *stories, void *memory, size_t size)
{
    stories->memory -= size;
    OPENSSL_clear_free(memory, size);
}

static void clear_strand(struct stories *stories, struct generation *generation, enum sender sender)
{
    struct strand *strand = &generation->strands[sender];
    index_remove(&stories->by_cid[sender], &strand->by_cid);
    record_key_wipe(&strand->key);
    *strand = (struct strand){0};
}

static void remove_generation(struct stories *stories, struct story *story,
                              struct generation *generation)
{
    index_remove(&stories->by_random, &generation->by_random);
    DL_DELETE(story->generations, generation);
    for (struct generation *inner; generation; generation = inner) {
        inner = generation->inner;
        clear_strand(stories, generation, SENT_BY_CLIENT);
        clear_strand(stories, generation, SENT_BY_SERVER);
        return_memory(stories, generation, sizeof *generation);
    }
}

static void remove_trail(struct stories *stories, struct story *story, struct trail *trail)
{
    index_remove(&stories->by_ends, &trail->by_ends);
    DL_DELETE(story->trails, trail);
    return_memory(stories, trail, sizeof *trail);
}

struct story *story_add(struct stories *stories, usec_t now)
{
    struct story *story = take_memory(stories, sizeof *story);
    if (!story)
        return NULL;
    story->number = ++stories->count;
    story->began_at = story->heard_at = now;
    DL_APPEND(stories->list, story);
    return story;
}

/* The keys in use stay, however many handshakes fail beside them. */
static void limit_generations(struct stories *stories, struct story *story)
{
    size_t count = 0;
    struct generation *stalest = NULL;
    for (struct generation *each = story->generations; each; each = each->next) {
        count++;
        if (each->serial != story->courses[SENT_BY_CLIENT].serial &&
            (!stalest || each->heard_at <= stalest->heard_at))
            stalest = each;
    }
    if (stalest && count >= STORY_GENERATIONS_MAX)
        remove_generation(stories, story, stalest);
}

struct generation *story_add_generation(struct stories *stories, struct story *story,
                                        uint64_t serial, usec_t now)
{
    limit_generations(stories, story);
    struct generation *generation = take_memory(stories, sizeof *generation);
    if (!generation)
        return NULL;
    generation->story = story;
    generation->serial = serial;
    generation->began_at = generation->heard_at = now;
    generation->over = serial == 0;
    DL_PREPEND(story->generations, generation);
    return generation;
}

struct generation *story_add_layer(struct stories *stories, struct generation *outer, usec_t now)
{
    struct generation *inner = outer->inner = take_memory(stories, sizeof *inner);
    if (!inner)
        return NULL;
    inner->story = outer->story;
    inner->layer = outer->layer + 1;
    inner->serial = outer->serial;
    inner->began_at = now;
    return inner;
}

static void limit_trails(struct stories *stories, struct story *story)
{
    size_t count = 0;
    struct trail *stalest = NULL;
    for (struct trail *each = story->trails; each; each = each->next) {
        count++;
        bool in_use = each == story->courses[SENT_BY_CLIENT].trail ||
                      each == story->courses[SENT_BY_SERVER].trail;
        if (!in_use && (!stalest || each->heard_at < stalest->heard_at))
            stalest = each;
    }
    if (stalest && count >= STORY_TRAILS_MAX)
        remove_trail(stories, story, stalest);
}

struct trail *story_add_trail(struct stories *stories, struct story *story, const struct ends *ends)
{
    limit_trails(stories, story);
    struct trail *trail = take_memory(stories, sizeof *trail);
    if (!trail)
        return NULL;
    trail->story = story;
    trail->number = ++story->trail_count;
    trail->ends = *ends;
    DL_APPEND(story->trails, trail);
    index_put(&stories->by_ends, &trail->by_ends, trail, &trail->ends, sizeof trail->ends);
    return trail;
}

static size_t memory_of_pieces(const struct course *course)
{
    size_t size = 0;
    for (size_t i = 0; i < REASSEMBLIES_MAX; i++)
        size += course->reassembly.wholes[i].memory.size;
    return size;
}

struct span story_add_piece(struct stories *stories, struct course *course,
                            const struct piece *piece, usec_t now)
{
    struct span whole;
    stories->memory -= memory_of_pieces(course);
    bool fits = reassembly_add(&course->reassembly, piece, &whole, now);
    stories->memory += memory_of_pieces(course);
    return fits ? whole : (struct span){0};
}

void story_remove(struct stories *stories, struct story *story)
{
    for (struct course *course = story->courses; course < story->courses + SENDERS; course++) {
        stories->memory -= memory_of_pieces(course);
        reassembly_clear(&course->reassembly);
    }
    while (story->generations)
        remove_generation(stories, story, story->generations);
    while (story->trails)
        remove_trail(stories, story, story->trails);
    index_remove(&stories->by_instance, &story->by_instance);
    DL_DELETE(stories->list, story);
    return_memory(stories, story, sizeof *story);
}

void story_heard(struct stories *stories, struct story *story, usec_t now)
{
    story->heard_at = now;
    DL_DELETE(stories->list, story);
    DL_APPEND(stories->list, story);
}

static int compare_numbers(const struct story *a, const struct story *b)
{
    return (a->number > b->number) - (a->number < b->number);
}

void stories_sort_by_number(struct stories *stories)
{
    DL_SORT(stories->list, compare_numbers);
}

struct trail *story_trail(const struct story *story, const struct ends *ends)
{
    struct trail *trail = story->trails;
    while (trail && memcmp(&trail->ends, ends, sizeof *ends) != 0)
        trail = trail->next;
    return trail;
}

struct generation *story_generation(const struct story *story, uint64_t serial)
{
    struct generation *generation = story->generations;
    while (generation && generation->serial != serial)
        generation = generation->next;
    return generation;
}

void stories_set_cid(struct stories *stories, struct generation *generation, enum sender sender,
                     struct bytes cid)
{
    struct strand *strand = &generation->strands[sender];
    clear_strand(stories, generation, sender);
    strand->cid_known = true;
    if (cid.size == 0)
        return;
    strand->cid.size = (uint8_t)cid.size;
    memcpy(strand->cid.bytes, cid.data, cid.size);
    stories->cid_sizes[sender][cid.size] = true;
    index_put(&stories->by_cid[sender], &strand->by_cid, generation, strand->cid.bytes, cid.size);
}

struct generation *stories_find_cid(const struct stories *stories, enum sender sender,
                                    struct bytes rest)
{
    struct generation *generation = NULL;
    for (size_t size = MIN(rest.size, (size_t)CID_MAX); size > 0 && !generation; size--)
        if (stories->cid_sizes[sender][size])
            generation = index_get(stories->by_cid[sender], rest.data, size);
    return generation;
}
