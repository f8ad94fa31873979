/* Receives GSO batches with recvmmsg and UDP_GRO. */
#include "dtlsvpn/host/io/udp.h"

#include "udp_message.h"

#include "dtlsvpn/base/libc.h"

#include <errno.h>
#include <linux/errqueue.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdlib.h>

enum {
    SLOT_COUNT = 16,
    ERRORS_PER_BATCH = 64,
    /* Any GSO batch, and a cache line more so that the slots begin in different cache sets. */
    SLOT_SIZE = 64 * 1024 + 64,
};

struct udp_inbox {
    struct mmsghdr messages[SLOT_COUNT];
    struct udp_envelope envelopes[SLOT_COUNT];
    struct gso_batch batches[SLOT_COUNT];
    struct udp_too_big too_big[ERRORS_PER_BATCH];
    uint8_t memory[SLOT_COUNT][SLOT_SIZE]; /* only the pages that datagrams reach are resident */
};

/* The kernel overwrites the lengths in each message that it fills. */
static void prepare_slot(struct udp_inbox *inbox, size_t slot)
{
    struct udp_envelope *envelope = &inbox->envelopes[slot];
    envelope->data = (struct iovec){inbox->memory[slot], SLOT_SIZE};
    inbox->messages[slot].msg_hdr = (struct msghdr){
        .msg_name = &envelope->remote,
        .msg_namelen = sizeof envelope->remote,
        .msg_iov = &envelope->data,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
        .msg_controllen = sizeof envelope->control,
    };
}

struct udp_inbox *udp_inbox_new(void)
{
    struct udp_inbox *inbox = malloc(sizeof *inbox);
    for (size_t slot = 0; inbox && slot < SLOT_COUNT; slot++)
        prepare_slot(inbox, slot);
    return inbox;
}

void udp_inbox_free(struct udp_inbox *inbox)
{
    free(inbox);
}

static void read_control(const struct cmsghdr *control, struct gso_batch *batch)
{
    const uint8_t *data = CMSG_DATA(control);
    uint8_t *local = batch->flow.local.ip.bytes;
    if (control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO) {
        int size;
        memcpy(&size, data, sizeof size);
        if (size > 0)
            batch->datagram_size = (size_t)size;
    } else if (control->cmsg_level == IPPROTO_IP && control->cmsg_type == IP_PKTINFO) {
        memcpy(local, data + offsetof(struct in_pktinfo, ipi_spec_dst), sizeof(struct in_addr));
    } else if (control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == IPV6_PKTINFO) {
        memcpy(local, data + offsetof(struct in6_pktinfo, ipi6_addr), sizeof(struct in6_addr));
    } else if (control->cmsg_level == IPPROTO_IP && control->cmsg_type == IP_TOS) {
        batch->ecn = IPTOS_ECN(*data);
    } else if (control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == IPV6_TCLASS) {
        int traffic_class;
        memcpy(&traffic_class, data, sizeof traffic_class);
        batch->ecn = IPTOS_ECN(traffic_class);
    }
}

static struct gso_batch read_batch(const struct udp_socket *udp, struct mmsghdr *received)
{
    struct msghdr *message = &received->msg_hdr;
    struct gso_batch batch = {
        .flow = {udp->local, endpoint_from_sockaddr(message->msg_name), .socket = udp->id},
        .bytes = {message->msg_iov->iov_base, received->msg_len},
        .datagram_size = received->msg_len,
    };
    if (batch.flow.remote.ip.version == 6)
        batch.flow.scope = ((const struct sockaddr_in6 *)message->msg_name)->sin6_scope_id;
    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control;
         control = cmsg_next(message, control))
        read_control(control, &batch);
    return batch;
}

/* Takes one message off the error queue. False if that is empty. */
static bool read_error(const struct udp_socket *udp, struct udp_inbox *inbox,
                       struct udp_received *received)
{
    struct sockaddr_storage remote = {0};
    alignas(struct cmsghdr) char controls[256];
    struct msghdr message = {.msg_name = &remote,
                             .msg_namelen = sizeof remote,
                             .msg_control = controls,
                             .msg_controllen = sizeof controls};
    if (recvmsg(udp->fd, &message, MSG_ERRQUEUE | MSG_DONTWAIT) < 0)
        return false;
    for (struct cmsghdr *control = CMSG_FIRSTHDR(&message); control;
         control = cmsg_next(&message, control)) {
        if (!(control->cmsg_level == IPPROTO_IP && control->cmsg_type == IP_RECVERR) &&
            !(control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == IPV6_RECVERR))
            continue;
        struct sock_extended_err error;
        memcpy(&error, CMSG_DATA(control), sizeof error);
        /* A gateway with a login page may refuse too, and says nothing about the server. */
        struct endpoint sender =
            endpoint_from_sockaddr((void *)(CMSG_DATA(control) + sizeof error));
        struct endpoint destination = endpoint_from_sockaddr((struct sockaddr *)&remote);
        received->refused |=
            error.ee_errno == ECONNREFUSED && ip_equal(&sender.ip, &destination.ip);
        if (error.ee_errno == EMSGSIZE)
            inbox->too_big[received->too_big_count++] =
                (struct udp_too_big){destination, (uint16_t)MIN(error.ee_info, UINT16_MAX)};
        break;
    }
    return true;
}

struct udp_received udp_receive(const struct udp_socket *udp, struct udp_inbox *inbox)
{
    struct udp_received received = {.batches = inbox->batches, .too_big = inbox->too_big};
    bool failed = false;
    for (int attempt = 0; attempt < UDP_ATTEMPTS_MAX; attempt++) {
        int count = recvmmsg(udp->fd, inbox->messages, SLOT_COUNT, MSG_DONTWAIT, NULL);
        if (count >= 0 || errno == EAGAIN) {
            received.count = (size_t)MAX(count, 0);
            break;
        }
        failed = true;
    }
    /* Queued errors keep the socket readable, so a call that finds nothing else will follow. */
    for (size_t i = 0; (failed || received.count == 0) && i < ERRORS_PER_BATCH; i++)
        if (!read_error(udp, inbox, &received))
            break;
    for (size_t slot = 0; slot < received.count; slot++) {
        inbox->batches[slot] = read_batch(udp, &inbox->messages[slot]);
        prepare_slot(inbox, slot);
    }
    received.more = received.count == SLOT_COUNT;
    return received;
}
