/* Longest-prefix match from an inner address to its owner. */
#pragma once

#include "dtlsvpn/base/address.h"

struct prefix_table;

MUST_CHECK struct prefix_table *prefix_table_new(void);
/* Accepts NULL. */
void prefix_table_free(struct prefix_table *table);

/* Host bits are ignored; a prefix that is there already changes owner. Fails without memory. */
MUST_CHECK bool prefix_table_add(struct prefix_table *table, const struct prefix *prefix,
                                 void *owner);

/* The owner of the longest prefix that holds `ip`, or NULL. */
void *prefix_table_find(struct prefix_table *table, const struct ip_address *ip);

/* Recent look-ups, since packets come in runs. Zero it whenever its table changes. */
struct prefix_cache {
    struct cached_owner {
        struct ip_address ip;
        void *owner;
    } entries[64];
};

/* The same for threads that share a table, each with a cache of its own. */
void *prefix_table_find_with(const struct prefix_table *table, struct prefix_cache *cache,
                             const struct ip_address *ip);
