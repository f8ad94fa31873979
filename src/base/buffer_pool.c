/* Free lists for a few sizes of buffer. */
#include "dtlsvpn/base/buffer_pool.h"

#include "dtlsvpn/base/limits.h"

#include <assert.h>

/* For TCP's acks, for packets of the default MTU, for jumbo frames, and for the largest record. */
static const size_t class_sizes[BUFFER_CLASSES] = {256, 1600, TUNNEL_MTU_MAX + 200,
                                                   PATH_MTU_MAX + 200};

/* ASan finds a use after free only in what is really freed. Only GCC has a macro for it. */
#ifndef __has_feature
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { CACHED_MAX = 0 };
#else
enum { CACHED_MAX = BUFFERS_CACHED_MAX };
#endif

struct free_buffer {
    struct free_buffer *next;
};

static size_t class_of(size_t size)
{
    assert(size <= class_sizes[BUFFER_CLASSES - 1]);
    size_t size_class = 0;
    while (size > class_sizes[size_class])
        size_class++;
    return size_class;
}

void *buffer_get(struct buffer_account *account, size_t size)
{
    struct buffer_pool *pool = account->pool;
    size_t size_class = class_of(size);
    size = class_sizes[size_class];
    if (account->used + size > pool->budget.left)
        return NULL;
    struct free_buffer *buffer = pool->free_lists[size_class];
    if (buffer) {
        pool->free_lists[size_class] = buffer->next;
        pool->cached -= size;
    } else if ((buffer = malloc(size)) == NULL) {
        return NULL;
    }
    account->used += size;
    pool->used += size;
    pool->budget.left -= size;
    return buffer;
}

void buffer_put(struct buffer_account *account, void *buffer, size_t size)
{
    struct buffer_pool *pool = account->pool;
    size_t size_class = class_of(size);
    size = class_sizes[size_class];
    assert(account->used >= size);
    account->used -= size;
    pool->used -= size;
    pool->budget.left += size;
    if (pool->cached + size <= CACHED_MAX) {
        struct free_buffer *freed = buffer;
        freed->next = pool->free_lists[size_class];
        pool->free_lists[size_class] = freed;
        pool->cached += size;
        return;
    }
    free(buffer);
}

void buffer_pool_trim(struct buffer_pool *pool)
{
    if (pool->used > 0)
        return;
    for (size_t i = 0; i < BUFFER_CLASSES; i++) {
        for (struct free_buffer *next; pool->free_lists[i]; pool->free_lists[i] = next) {
            next = pool->free_lists[i]->next;
            free(pool->free_lists[i]);
        }
    }
    pool->cached = 0;
}
