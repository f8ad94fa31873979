/* Some of the host's links, by their indexes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { LINK_SET_MAX = 256 };

struct link_set {
    unsigned items[LINK_SET_MAX];
    size_t count;
};

static inline bool link_set_has(const struct link_set *set, unsigned index)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i] == index)
            return true;
    return false;
}

/* Unless the set is full. */
static inline void link_set_add(struct link_set *set, unsigned index)
{
    if (set->count < LINK_SET_MAX && !link_set_has(set, index))
        set->items[set->count++] = index;
}
