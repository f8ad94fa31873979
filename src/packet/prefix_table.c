/* One hash table of networks, searched once for each prefix length in use, the longest first. A
 * client's own address, the common case, takes one look-up however many clients there are. */
#include "dtlsvpn/packet/prefix_table.h"

#include "dtlsvpn/base/hash_table.h"

#include <stdlib.h>

enum { PREFIX_LENGTH_MAX = 128 };

struct entry {
    struct prefix network;
    void *owner;
    UT_hash_handle hh;
};

struct lengths {
    uint8_t items[PREFIX_LENGTH_MAX + 1]; /* descending */
    size_t count;
};

struct prefix_table {
    struct entry *entries;
    struct lengths lengths[2]; /* of IPv4 and of IPv6 */
    struct prefix_cache cache;
};

struct prefix_table *prefix_table_new(void)
{
    return calloc(1, sizeof(struct prefix_table));
}

void prefix_table_free(struct prefix_table *table)
{
    if (!table)
        return;
    struct entry *entry = table->entries;
    HASH_CLEAR(hh, table->entries);
    while (entry) {
        struct entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    free(table);
}

static struct entry *find_entry(const struct prefix_table *table, const struct prefix *prefix)
{
    struct prefix network = prefix_network(prefix);
    struct entry *entry;
    HASH_FIND(hh, table->entries, &network, sizeof network, entry);
    return entry;
}

static void add_length(struct lengths *lengths, uint8_t length)
{
    size_t at = 0;
    while (at < lengths->count && lengths->items[at] > length)
        at++;
    if (at < lengths->count && lengths->items[at] == length)
        return;
    memmove(lengths->items + at + 1, lengths->items + at, lengths->count++ - at);
    lengths->items[at] = length;
}

bool prefix_table_add(struct prefix_table *table, const struct prefix *prefix, void *owner)
{
    table->cache = (struct prefix_cache){0};
    struct entry *entry = find_entry(table, prefix);
    if (entry) {
        entry->owner = owner;
        return true;
    }

    entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    *entry = (struct entry){.network = prefix_network(prefix), .owner = owner};
    HASH_ADD(hh, table->entries, network, sizeof entry->network, entry);
    if (!entry->hh.tbl) { /* how uthash says that memory ran out */
        free(entry);
        return false;
    }
    add_length(&table->lengths[prefix->ip.version == 6], (uint8_t)prefix->length);
    return true;
}

static void *search(const struct prefix_table *table, const struct ip_address *ip)
{
    const struct lengths *lengths = &table->lengths[ip->version == 6];
    for (size_t i = 0; i < lengths->count; i++) {
        const struct entry *entry = find_entry(table, &(struct prefix){*ip, lengths->items[i]});
        if (entry)
            return entry->owner;
    }
    return NULL;
}

void *prefix_table_find_with(const struct prefix_table *table, struct prefix_cache *cache,
                             const struct ip_address *ip)
{
    /* By the last byte, whichever version it is. */
    struct cached_owner *cached =
        &cache->entries[(ip->bytes[3] ^ ip->bytes[15]) % COUNT_OF(cache->entries)];
    if (!ip_equal(&cached->ip, ip))
        *cached = (struct cached_owner){*ip, search(table, ip)};
    return cached->owner;
}

void *prefix_table_find(struct prefix_table *table, const struct ip_address *ip)
{
    return prefix_table_find_with(table, &table->cache, ip);
}
