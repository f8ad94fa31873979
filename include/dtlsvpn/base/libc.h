/* What glibc and musl do not both have, or do not do alike. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                                                   \
    ({                                                                                             \
        __typeof__(call) retried_;                                                                 \
        do                                                                                         \
            retried_ = (call);                                                                     \
        while (retried_ == -1 && errno == EINTR);                                                  \
        retried_;                                                                                  \
    })
#endif

#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

/* What follows the last slash. musl's basename() may write to its argument. */
static inline const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* CMSG_NXTHDR(), which in musl mixes signed and unsigned numbers. */
static inline struct cmsghdr *cmsg_next(struct msghdr *message, struct cmsghdr *control)
{
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wsign-conversion"
    return CMSG_NXTHDR(message, control);
#pragma GCC diagnostic pop
}

/* Closes descriptor `first` and all above it, or aborts. */
void close_from(int first);

/* The soft limit on descriptors is low only for the sake of select(). Returns the one that now
 * holds. */
uint64_t raise_file_limit(void);

/* A lock whose readers, if they overlap, cannot keep a writer out for long. None takes it twice. */
bool rwlock_init_for_writer(pthread_rwlock_t *lock);
