/* Keeps when each of a server's clients was last seen, across restarts. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/io/last_seen.h"

#include <ev.h>

struct last_seen_store;

/* Reads the file of the server at `config_file`. NULL without memory. */
MUST_CHECK struct last_seen_store *last_seen_store_new(struct ev_loop *loop,
                                                       const char *config_file);
/* Writes what is unsaved, and waits a few seconds at most for that. Accepts NULL. */
void last_seen_store_stop(struct last_seen_store *store);

/* From now on it holds these clients and no others. Returns their table, or NULL without memory. */
MUST_CHECK const struct last_seen_table *last_seen_store_set_clients(struct last_seen_store *store,
                                                                     const struct config *config);

/* Takes the worker's report (ipc_last_seen.h). Returns false if that is malformed. */
MUST_CHECK bool last_seen_store_take(struct last_seen_store *store, struct bytes report);
