/* What is left of a client that was revoked or given a new key: NAME.revoked in the clients folder,
 * with a line for each time, the newest first. It admits nobody. It names a device that keeps
 * calling, lets its addresses rest, and keeps its certificates out if the name is added again. */
#pragma once

#include "dtlsvpn/config/config.h"

enum { FORMER_KEYS_PER_NAME_MAX = 16 };

/* Reads all these files into the config, in place of what it has. It warns of a bad one. */
void former_keys_load(struct config *config);

/* When a name was last revoked or replaced, or 0. */
MUST_CHECK bool former_keys_newest(const struct config *config, const char *name, int64_t *until,
                                   struct error *error);

/* The path of a name's file, to be freed. NULL without memory. */
char *former_keys_path(const struct config *config, const char *name);

/* The line for `client`, with its key and addresses. */
struct config_former_key former_key_of(const struct config_client *client, int64_t until);

/* The text of its file with `newest` added, to be freed. NULL without memory. */
char *former_keys_compose(const struct config *config, const struct config_former_key *newest);
