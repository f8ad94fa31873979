/* Gives a client's worker its quotas, and keeps their usage on the disk. */
#pragma once

#include "worker_process.h"

struct quota_store;

/* Returns NULL without memory. */
MUST_CHECK struct quota_store *quota_store_new(struct worker_process *worker,
                                               const char *profile_file);

/* At the start, before the worker gets a socket, and after each reload. */
void quota_store_set_config(struct quota_store *store, const struct config *config);

/* After a link may have come or gone. */
void quota_store_check_links(struct quota_store *store);

/* Takes a TO_SUPERVISOR_USAGE. False if it is malformed. */
MUST_CHECK bool quota_store_take_usage(struct quota_store *store, struct bytes report);

/* Writes what is left to write, and waits some seconds for that. Accepts NULL. */
void quota_store_stop(struct quota_store *store);
