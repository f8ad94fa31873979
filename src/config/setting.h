/* The table of settings, which drives reading, defaults, overrides and writing. */
#pragma once

#include "value.h"

#include "dtlsvpn/config/sheet.h"

struct setting {
    const char *key;
    unsigned kinds; /* the sheet_kinds that it belongs in; a key has one row for each at most */
    bool list;      /* the same in all rows of a key */
    bool required;
    value_parser *parse;  /* NULL for one that is looked up in the sheet instead */
    size_t offset;        /* in struct config_client for SHEET_CLIENT, else in struct config */
    const char *fallback; /* the default, parsed like any value */
    const char *example;  /* what a written file shows if there is no default */
    const char *help;     /* the comment above it in a written file */
};

/* In the order in which they are parsed and written, up to a row without a key. */
extern const struct setting settings[];

/* The row of `key` for any of `kinds`, or NULL. */
const struct setting *setting_find(const char *key, unsigned kinds);

/* The key for `kind` that is spelled most like `key`. */
const char *setting_nearest(const char *key, enum sheet_kind kind);
