/* Whose keys a server no longer admits, so that it can name a device that keeps calling. */
#pragma once

#include "dtlsvpn/tunnel/server.h"

/* A hash table, oldest first. Starts as NULL. */
struct former_name {
    struct former_key key;
    UT_hash_handle hh;
};

/* Beyond CLIENTS_MAX, the oldest is forgotten. Without memory, this one is. */
void former_names_add(struct former_name **names, const struct former_key *key);
const struct former_key *former_names_find(const struct former_name *names, const struct pin *pin);
void former_names_clear(struct former_name **names);
