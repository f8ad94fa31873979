/* Memory for packets, within a budget that all of an end's connections share.
 *
 * Freed buffers are used again, so steady traffic allocates nothing. An account may hold no more
 * than the pool has left. So however many accounts are greedy, there is room for a modest one. */
#pragma once

#include "dtlsvpn/base/memory_budget.h"

enum { BUFFER_CLASSES = 4 };

/* Set `budget`, and zero the rest. */
struct buffer_pool {
    struct budget budget;
    size_t used;   /* by all accounts */
    size_t cached; /* in the free lists, and not charged to the budget */
    struct free_buffer *free_lists[BUFFER_CLASSES];
};

struct buffer_account {
    struct buffer_pool *pool;
    size_t used;
};

/* NULL if the account has had its share, or without memory. The memory is not cleared. */
MUST_CHECK void *buffer_get(struct buffer_account *account, size_t size);
/* `size` is what was asked for. */
void buffer_put(struct buffer_account *account, void *buffer, size_t size);

/* Whether others have since taken so much that the account is beyond its share. */
static inline bool buffer_account_is_overdrawn(const struct buffer_account *account)
{
    return account->used > account->pool->budget.left;
}

/* Frees the cached buffers, if no account holds any. */
void buffer_pool_trim(struct buffer_pool *pool);
