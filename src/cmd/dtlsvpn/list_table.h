/* Shows the objects of `dtlsvpn list --json` as a table. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

struct listing {
    const json_t *clients;
    bool history_is_lost; /* so a client with no `last_seen` may have been seen all the same */
};

/* For a member of `days_left`. */
static inline bool listing_is_soon(const json_t *days)
{
    enum { NOTICE_DAYS = 30 };
    return json_is_integer(days) && json_integer_value(days) < NOTICE_DAYS;
}

void list_table_print(const struct listing *listing, FILE *out);
