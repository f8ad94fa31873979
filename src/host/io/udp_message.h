/* What sending and receiving share: the memory that one `struct msghdr` points to. */
#pragma once

#include <netinet/in.h>
#include <stdalign.h>
#include <sys/socket.h>

/* An ICMP error about an earlier datagram fails the next call, whatever it
 * is, and that clears it. So a failure counts only when it repeats. */
enum { UDP_ATTEMPTS_MAX = 3 };

struct udp_envelope {
    struct sockaddr_storage remote;
    struct iovec data;
    /* The local address, the size of a GSO batch's datagrams, and their traffic class. */
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo)) +
                                         2 * CMSG_SPACE(sizeof(int))];
};
