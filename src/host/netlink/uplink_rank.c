/* Ranks links by the user's preference and then as the routing table would. */
#include "uplink_rank.h"

#include <stdlib.h>

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Like all comparisons here, negative if `a` is better. */
static int compare_routes(const struct rank_key *a, const struct rank_key *b)
{
    return compare(a->origin, b->origin) ?: compare(b->prefix_length, a->prefix_length) ?: compare(a->metric, b->metric);
}

static int compare_rank_keys(const struct rank_key *a, const struct rank_key *b)
{
    return compare(a->last_resort, b->last_resort) ?: compare(a->preference, b->preference) ?: compare(a->shadowed, b->shadowed) ?: compare_routes(a, b) ?: compare(a->metered, b->metered);
}

static int by_rank(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    return compare_rank_keys(&a->link_rank_key, &b->link_rank_key) ?: compare(a->remote_index, b->remote_index) ?: compare(a->uplink.index, b->uplink.index);
}

static int by_turn(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    return compare(a->turn, b->turn) ?: by_rank(a, b);
}

/* This stands for the kernel's choice among the main table's routes. Its actual choice will not do:
 * it picks one of equal routes, and for IPv6 changes its mind while a router does not answer. */
static bool is_shadowed(const struct candidate *candidate, const struct candidate *all,
                        size_t count)
{
    for (const struct candidate *other = all; other < all + count; other++) {
        if (other->remote_index == candidate->remote_index &&
            compare_routes(&other->rank_key, &candidate->rank_key) < 0)
            return true;
    }
    return false;
}

/* A link is ranked by its best IPv4 route, if any: the two versions' metrics do not compare. */
static void set_link_rank_key(struct candidate *candidate, const struct candidate *all,
                              size_t count)
{
    const struct candidate *best = candidate;
    candidate->turn = 0;
    for (const struct candidate *other = all; other < all + count; other++) {
        if (other->uplink.index != candidate->uplink.index)
            continue;
        candidate->turn += other->remote_index < candidate->remote_index;
        int order = compare(other->uplink.remote.ip.version, best->uplink.remote.ip.version)
                        ?: compare_rank_keys(&other->rank_key, &best->rank_key);
        if (order < 0)
            best = other;
    }
    candidate->link_rank_key = best->rank_key;
}

void uplinks_rank(struct candidate *candidates, size_t count, struct uplink_list *list)
{
    list->count = MIN(count, PATHS_MAX);
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        candidates[i].rank_key.shadowed = is_shadowed(&candidates[i], candidates, count);
    for (size_t i = 0; i < count; i++)
        set_link_rank_key(&candidates[i], candidates, count);

    /* When there are too many, another link is worth more than another address. */
    qsort(candidates, count, sizeof *candidates, by_turn);
    qsort(candidates, list->count, sizeof *candidates, by_rank);

    unsigned rank = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (i > 0 &&
            compare_rank_keys(&candidates[i - 1].link_rank_key, &candidates[i].link_rank_key) != 0)
            rank++;
        list->items[i] = candidates[i].uplink;
        list->items[i].rank = rank;
    }
}
