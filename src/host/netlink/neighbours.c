/* Asks for single entries. libnl only dumps the table, and keeps an entry's age to itself. */
#include "dtlsvpn/host/netlink/neighbours.h"

#include "netlink.h"

#include <errno.h>
#include <linux/neighbour.h>
#include <unistd.h>

enum {
    ANSWERED = NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE,
    DRAIN_MAX = 4096, /* for one call, so that a storm of changes cannot hold up the caller */
};

static bool send_request(struct nl_sock *netlink, int type, uint16_t state,
                         unsigned interface_index, const struct ip_address *ip)
{
    struct ndmsg header = {.ndm_family = (uint8_t)ip_family(ip),
                           .ndm_ifindex = (int)interface_index,
                           .ndm_state = state};
    SCOPED(nl_msg) request = nlmsg_alloc_simple(type, 0);
    return request && nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO) >= 0 &&
           nla_put(request, NDA_DST, (int)ip_size(ip), ip->bytes) >= 0 &&
           nl_send_auto(netlink, request) >= 0;
}

static int keep_silence(struct nl_msg *message, void *silence)
{
    const struct ndmsg *entry = nlmsg_data(nlmsg_hdr(message));
    struct nlattr *ages = nlmsg_find_attr(nlmsg_hdr(message), sizeof *entry, NDA_CACHEINFO);
    if (ages && (entry->ndm_state & ANSWERED)) {
        const struct nda_cacheinfo *ticks = nla_data(ages);
        *(usec_t *)silence = ticks->ndm_confirmed * SECOND / (usec_t)sysconf(_SC_CLK_TCK);
    }
    return NL_OK;
}

usec_t neighbour_silence(unsigned interface_index, const struct ip_address *ip)
{
    struct error ignored;
    usec_t silence = NEVER;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    if (netlink && send_request(netlink, RTM_GETNEIGH, 0, interface_index, ip)) {
        nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_CUSTOM, keep_silence, &silence);
        nl_recvmsgs_default(netlink);
    }
    return silence;
}

void neighbour_probe(unsigned interface_index, const struct ip_address *ip)
{
    struct error ignored;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    if (netlink && neighbour_silence(interface_index, ip) != NEVER &&
        send_request(netlink, RTM_NEWNEIGH, NUD_PROBE, interface_index, ip))
        nl_wait_for_ack(netlink);
}

static int keep_state(struct nl_msg *message, void *state)
{
    const struct ndmsg *entry = nlmsg_data(nlmsg_hdr(message));
    *(uint16_t *)state = entry->ndm_state;
    return NL_OK;
}

void neighbour_drop_waiting(unsigned interface_index, const struct ip_address *ip)
{
    struct error ignored;
    uint16_t state = NUD_NONE;
    SCOPED(nl_sock) netlink = netlink_open(&ignored);
    if (!netlink || !send_request(netlink, RTM_GETNEIGH, 0, interface_index, ip))
        return;
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_CUSTOM, keep_state, &state);
    nl_recvmsgs_default(netlink);
    if (state == NUD_INCOMPLETE) /* the kernel has carried it out when this returns */
        send_request(netlink, RTM_DELNEIGH, 0, interface_index, ip);
}

int neighbours_watch(struct error *error)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_NEIGH};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    error_set(error, EXIT_FAILURE, "cannot watch the host's neighbours: %m");
    if (fd >= 0)
        close(fd);
    return -1;
}

void neighbours_drain(int fd)
{
    for (int count = 0; count < DRAIN_MAX && (recv(fd, NULL, 0, 0) >= 0 || errno == ENOBUFS);)
        count++;
}
