/* The table of settings, which drives reading, defaults, overrides and writing. */
#pragma once

#include "value.h"

#include "dtlsvpn/config/ini.h"

struct setting {
    const char *key;
    unsigned kinds;   /* the ini_kinds that it belongs in; a key has one row for each at most */
    bool list;        /* the same in all rows of a key */
    bool required;    /* of a layer's setting: in each layer that takes it */
    bool one_line;    /* a list that is written on one line */
    bool whole_lines; /* a list whose items have blanks, so that a line holds only one */
    bool never_empty; /* a list whose absence means more than an empty one would */
    bool secret;      /* its value never appears in a message */
    bool unlisted;    /* a written file leaves it out unless it is set */
    /* Set for what each layer has of its own. Says why `layer` does not take it, or gives NULL. */
    const char *(*not_applicable)(const struct layer *layer);
    value_parser *parse;      /* NULL for one that is read with ini_find() instead */
    size_t offset;            /* in struct config_client for INI_CLIENT, else in struct config */
    size_t stride;            /* from one layer's field to the next's */
    const char *default_text; /* the default, parsed like any value */
    const char *example;      /* what a written file shows if there is no default */
    const char *help;         /* the comment above it in a written file */
};

/* In the order in which they are parsed and written, up to a row without a key. */
extern const struct setting settings[];

/* The row of `key` for any of `kinds`, or NULL. A layer's setting may have a layer's prefix. */
const struct setting *setting_find(const char *key, unsigned kinds);

/* `key` without the prefix of a layer, if it has one. */
const char *setting_bare_key(const char *key);

/* The key for `kind` that is spelled most like `key`, with the same prefix if it can have one. */
struct ini_key setting_nearest(const char *key, enum ini_kind kind);

/* Where a line's comment begins, or NULL. */
char *ini_find_comment(char *line);

/* Writes "KEY = VALUE" for each entry of `key`, without the last newline. There must be one. */
void ini_write_values(const struct ini *ini, const struct setting *setting, const char *key,
                      FILE *out);
