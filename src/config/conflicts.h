/* Finds two clients that have the same key, or overlapping addresses or subnets. */
#pragma once

#include "dtlsvpn/config/ini.h"

struct client_resource {
    const struct config_client *client;
    bool is_key;          /* its key, or else: */
    struct prefix prefix; /* an address or a subnet */
    unsigned line;        /* in its file; 0 if it has none */
};

/* Starts zeroed; free `items`. */
struct conflicts {
    struct client_resource *items;
    size_t count;
    size_t capacity;
};

/* Keeps `client`. `ini` holds the settings that it was made from, for line numbers, or is empty. */
MUST_CHECK bool conflicts_add(struct conflicts *conflicts, const struct config_client *client,
                              const struct ini *ini, struct error *error);

/* In n log n time. On a collision, describes it and returns the resource of whichever client is at
 * fault: `new_client`, if that is one of the two. Else returns NULL. */
const struct client_resource *conflicts_find(struct conflicts *conflicts,
                                             const struct config_client *new_client,
                                             struct error *error);
