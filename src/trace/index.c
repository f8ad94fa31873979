/* The one place where uthash's macros are expanded. */
#include "index.h"

static struct index_entry *find(struct index_entry *index, const void *key, size_t key_size)
{
    struct index_entry *entry;
    HASH_FIND(hh, index, key, (unsigned)key_size, entry);
    return entry;
}

void index_put(struct index_entry **index, struct index_entry *entry, void *object, const void *key,
               size_t key_size)
{
    struct index_entry *holder = find(*index, key, key_size);
    if (holder)
        index_remove(index, holder);
    entry->object = object;
    HASH_ADD_KEYPTR(hh, *index, key, (unsigned)key_size, entry);
}

void *index_get(struct index_entry *index, const void *key, size_t key_size)
{
    const struct index_entry *entry = find(index, key, key_size);
    return entry ? entry->object : NULL;
}

void index_remove(struct index_entry **index, struct index_entry *entry)
{
    if (*index && entry->hh.tbl)
        HASH_DEL(*index, entry);
    entry->hh.tbl = NULL;
}
