/* Finds objects by a key that lies inside them. An index is a pointer that starts as NULL. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/hash_table.h"

/* An object's place in one index. Starts zeroed. */
struct index_entry {
    void *object;
    UT_hash_handle hh;
};

/* Takes the key away from any other object that has it. Without memory, nothing is found by it. */
void index_put(struct index_entry **index, struct index_entry *entry, void *object, const void *key,
               size_t key_size);

/* NULL for an unknown key. */
void *index_get(struct index_entry *index, const void *key, size_t key_size);

/* Accepts an entry that is not in the index. */
void index_remove(struct index_entry **index, struct index_entry *entry);
