/* A bounded hash table by key. */
#include "former_names.h"

#include <stdlib.h>

static void forget(struct former_name **names, struct former_name *name)
{
    HASH_DEL(*names, name);
    free(name);
}

void former_names_add(struct former_name **names, const struct former_key *key)
{
    struct former_name *name;
    HASH_FIND(hh, *names, &key->pin, sizeof key->pin, name);
    if (name || HASH_COUNT(*names) >= CLIENTS_MAX)
        forget(names, name ?: *names);
    name = calloc(1, sizeof *name);
    if (!name)
        return;
    name->key = *key;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not know that the head has no `prev` */
    HASH_ADD(hh, *names, key.pin, sizeof key->pin, name);
    if (!name->hh.tbl)
        free(name);
}

const struct former_key *former_names_find(const struct former_name *names, const struct pin *pin)
{
    const struct former_name *name;
    HASH_FIND(hh, names, pin, sizeof *pin, name);
    return name ? &name->key : NULL;
}

void former_names_clear(struct former_name **names)
{
    struct former_name *name = *names;
    HASH_CLEAR(hh, *names);
    for (struct former_name *next; name; name = next) {
        next = name->hh.next;
        free(name);
    }
}
