/* What clients call their own, gathered to find any two that collide. */
#pragma once

#include "dtlsvpn/config/ini.h"

struct claim {
    const struct config_client *client;
    bool is_key;          /* its key, or else: */
    struct prefix prefix; /* an address or a subnet */
    unsigned line;        /* in its file; 0 if it has none */
};

/* Starts zeroed; free `items`. */
struct conflicts {
    struct claim *items;
    size_t count;
    size_t capacity;
};

/* Keeps `client`. The INI file that it was made from gives the lines; an empty one gives none. */
MUST_CHECK bool conflicts_add(struct conflicts *conflicts, const struct config_client *client,
                              const struct ini *ini, struct error *error);

/* In n log n time. On a collision, describes it and returns the claim of whichever client is at
 * fault: `new_client`, if that is one of the two. Else returns NULL. */
const struct claim *conflicts_collision(struct conflicts *conflicts,
                                        const struct config_client *new_client,
                                        struct error *error);
