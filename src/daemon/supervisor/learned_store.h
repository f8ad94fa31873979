/* Stores what a client's worker has learned of a rotation, and tells it when that is safe. */
#pragma once

#include "worker_process.h"

struct learned_store;

MUST_CHECK struct learned_store *
learned_store_new(struct worker_process *worker, const struct config *profile, struct error *error);

/* Takes a TO_SUPERVISOR_LEARNED, and gives its content until the next. NULL if it is malformed. */
MUST_CHECK const struct rotation *learned_store_take(struct learned_store *store,
                                                     struct bytes request);

/* Waits a moment for what is not yet written. Accepts NULL. */
void learned_store_stop(struct learned_store *store);
