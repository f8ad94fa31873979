/* Moves the messages, and reads nothing in them. */
#include "dtlsvpn/host/io/router_discovery.h"

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <unistd.h>

int router_discovery_open(void)
{
    static const int on = 1, hop_limit = UINT8_MAX;
    int fd = socket(AF_INET6, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_ICMPV6);
    if (fd < 0)
        return -1;
    struct icmp6_filter filter;
    ICMP6_FILTER_SETBLOCKALL(&filter);
    filter.icmp6_filt[ND_ROUTER_ADVERT / 32] &= ~(1U << ND_ROUTER_ADVERT % 32);
    if (setsockopt(fd, IPPROTO_ICMPV6, ICMP6_FILTER, &filter, sizeof filter) == 0 &&
        setsockopt(fd, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, &on, sizeof on) == 0 &&
        setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, &hop_limit, sizeof hop_limit) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

void router_discovery_solicit(int fd, unsigned link_index)
{
    struct nd_router_solicit solicitation = {.nd_rs_type = ND_ROUTER_SOLICIT};
    struct sockaddr_in6 all_routers = {.sin6_family = AF_INET6,
                                       .sin6_addr.s6_addr = {0xff, 0x02, [15] = 2},
                                       .sin6_scope_id = link_index};
    sendto(fd, &solicitation, sizeof solicitation, 0, (struct sockaddr *)&all_routers,
           sizeof all_routers);
}

bool router_discovery_receive(int fd, struct router_advertisement *advertisement)
{
    *advertisement = (struct router_advertisement){0};
    struct sockaddr_in6 source;
    struct iovec data = {advertisement->bytes, sizeof advertisement->bytes};
    _Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof advertisement->hop_limit)];
    struct msghdr message = {.msg_name = &source,
                             .msg_namelen = sizeof source,
                             .msg_iov = &data,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(fd, &message, 0);
    if (size < 0 || message.msg_flags & MSG_TRUNC || !CMSG_FIRSTHDR(&message))
        return false;
    memcpy(&advertisement->hop_limit, CMSG_DATA(CMSG_FIRSTHDR(&message)),
           sizeof advertisement->hop_limit);
    advertisement->source = endpoint_from_sockaddr((struct sockaddr *)&source).ip;
    advertisement->link_index = source.sin6_scope_id; /* 0 unless the source is link-local */
    advertisement->size = (size_t)size;
    return true;
}
