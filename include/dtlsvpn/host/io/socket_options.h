/* Small steps in setting up any socket. */
#pragma once

#include "dtlsvpn/base/address.h"

#include <errno.h>
#include <unistd.h>

static inline bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Returns -1, and leaves errno as it is. */
static inline int close_keeping_errno(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

/* A mark of 0 is none. */
static inline bool tie_to_uplink(int fd, unsigned interface_index, uint32_t mark)
{
    return set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)interface_index) &&
           (mark == 0 || set_option(fd, SOL_SOCKET, SO_MARK, (int)mark));
}

static inline struct endpoint local_endpoint(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    getsockname(fd, (struct sockaddr *)&address, &size);
    return endpoint_from_sockaddr((struct sockaddr *)&address);
}

/* Of version 0 if it is not connected. */
static inline struct endpoint remote_endpoint(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    getpeername(fd, (struct sockaddr *)&address, &size);
    return endpoint_from_sockaddr((struct sockaddr *)&address);
}

static inline bool bind_endpoint(int fd, const struct endpoint *local)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(local, &address);
    return bind(fd, (struct sockaddr *)&address, size) == 0;
}

static inline bool connect_endpoint(int fd, const struct endpoint *remote)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(remote, &address);
    return connect(fd, (struct sockaddr *)&address, size) == 0;
}

/* Whether closing it resets a TCP connection, or aborts an SCTP association. */
static inline void set_reset_on_close(int fd, bool resets)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = resets},
               sizeof(struct linger));
}

static inline void close_with_reset(int fd)
{
    set_reset_on_close(fd, true);
    close(fd);
}
