/* Memory that holds secrets, and keeping it off the disk. */
#pragma once

#include "dtlsvpn/base/error.h"

/* From now on the process leaves no core dump, and its user's other processes cannot read it. */
void secrets_guard(void);

/* Keeps the process out of swap, if it may lock memory without limit. */
void secrets_lock_in_memory(void);

MUST_CHECK bool secret_new(struct span *secret, size_t size, struct error *error);

/* All that `fd` gives, if that is `most` bytes at most. Messages call it `name`. */
MUST_CHECK bool secret_read(struct span *secret, int fd, size_t most, const char *name,
                            struct error *error);

/* Wipes it. Accepts a zeroed span, which is what the others leave when they fail. */
void secret_free(struct span *secret);
