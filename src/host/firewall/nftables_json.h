/* Reading a listing in the format of libnftables-json(5). */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

/* Empty unless it is a string. */
static inline const char *listing_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline bool listing_equals(const json_t *object, const char *key, const char *text)
{
    return strcmp(listing_text(object, key), text) == 0;
}

/* The object at `index`, if it is of that kind and in the table of `chain`. Else NULL. */
static inline const json_t *listing_in_table(const json_t *ruleset, size_t index, const char *kind,
                                             const json_t *chain)
{
    const json_t *object = json_object_get(json_array_get(ruleset, index), kind);
    return object && listing_equals(object, "family", listing_text(chain, "family")) &&
                   listing_equals(object, "table", listing_text(chain, "table"))
               ? object
               : NULL;
}

/* The chain or set of that name in the table of `chain`, or NULL. */
static inline const json_t *listing_find(const json_t *ruleset, const char *kind, const char *name,
                                         const json_t *chain)
{
    for (size_t i = 0; i < json_array_size(ruleset); i++) {
        const json_t *object = listing_in_table(ruleset, i, kind, chain);
        if (listing_equals(object, "name", name))
            return object;
    }
    return NULL;
}

/* A name with other characters cannot be written in a command. */
static inline bool listing_is_plain(const char *name)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    return name[strspn(name, plain)] == '\0';
}
