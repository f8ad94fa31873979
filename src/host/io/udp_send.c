/* Sends GSO batches with sendmmsg and UDP_SEGMENT, or datagram by datagram where that fails. */
#include "dtlsvpn/host/io/udp.h"

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/base/log.h"
#include "udp_message.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdlib.h>

enum { MESSAGES_MAX = 64, WITHOUT_GSO_SLOTS = 256 };

static void add_control(struct msghdr *message, int level, int type, const void *data, size_t size)
{
    struct cmsghdr *control = (void *)((char *)message->msg_control + message->msg_controllen);
    memset(control, 0, CMSG_SPACE(size));
    control->cmsg_len = (socklen_t)CMSG_LEN(size);
    control->cmsg_level = level;
    control->cmsg_type = type;
    memcpy(CMSG_DATA(control), data, size);
    message->msg_controllen += (socklen_t)CMSG_SPACE(size);
}

static void add_addresses(struct msghdr *message, struct sockaddr_storage *remote,
                          const struct flow *flow)
{
    message->msg_name = remote;
    message->msg_namelen = endpoint_to_sockaddr(&flow->remote, remote);
    if (flow->remote.ip.version == 6) {
        struct in6_pktinfo source = {.ipi6_ifindex = flow->scope};
        memcpy(&source.ipi6_addr, flow->local.ip.bytes, sizeof source.ipi6_addr);
        add_control(message, IPPROTO_IPV6, IPV6_PKTINFO, &source, sizeof source);
    } else {
        struct in_pktinfo source = {0};
        memcpy(&source.ipi_spec_dst, flow->local.ip.bytes, sizeof source.ipi_spec_dst);
        add_control(message, IPPROTO_IP, IP_PKTINFO, &source, sizeof source);
    }
}

static bool has_several(const struct gso_batch *batch)
{
    return batch->bytes.size > batch->datagram_size;
}

static struct msghdr make_message(const struct udp_socket *udp, const struct gso_batch *batch,
                                  struct udp_envelope *envelope)
{
    envelope->data = (struct iovec){batch->bytes.data, batch->bytes.size};
    struct msghdr message = {
        .msg_iov = &envelope->data,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
    };
    if (!udp->connected)
        add_addresses(&message, &envelope->remote, &batch->flow);
    if (has_several(batch)) {
        uint16_t size = (uint16_t)batch->datagram_size;
        add_control(&message, SOL_UDP, UDP_SEGMENT, &size, sizeof size);
    }
    if (batch->ecn != 0) {
        bool ipv6 = udp->local.ip.version == 6;
        add_control(&message, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_TCLASS : IP_TOS,
                    &(int){batch->ecn}, sizeof(int));
    }
    return message;
}

/* Returns how many GSO batches, from the first on, have left. If none has, errno says why. */
static size_t send_leading(const struct udp_socket *udp, const struct gso_batch *batches,
                           size_t count)
{
    struct udp_envelope envelopes[MESSAGES_MAX];
    struct mmsghdr messages[MESSAGES_MAX];
    count = MIN(count, MESSAGES_MAX);
    for (size_t i = 0; i < count; i++)
        messages[i] = (struct mmsghdr){.msg_hdr = make_message(udp, &batches[i], &envelopes[i])};

    for (int attempt = 0; attempt < UDP_ATTEMPTS_MAX; attempt++) {
        int sent = sendmmsg(udp->fd, messages, (unsigned)count, MSG_DONTWAIT);
        if (sent > 0)
            return (size_t)sent;
        if (errno == EAGAIN || errno == ENOBUFS)
            break;
    }
    return 0;
}

/* Sends batches of one datagram each. Like the functions below, returns the number lost. */
static size_t send_datagrams(const struct udp_socket *udp, const struct gso_batch *singles,
                             size_t count)
{
    size_t lost = 0;
    for (size_t done = 0; done < count;) {
        size_t sent = send_leading(udp, singles + done, count - done);
        lost += sent == 0;
        done += MAX(sent, 1);
    }
    return lost;
}

static size_t send_singly(const struct udp_socket *udp, const struct gso_batch *batches,
                          size_t count)
{
    struct gso_batch singles[MESSAGES_MAX];
    size_t waiting = 0;
    size_t lost = 0;
    for (const struct gso_batch *batch = batches; batch < batches + count; batch++) {
        for (size_t i = 0; i < gso_batch_length(batch); i++) {
            struct span datagram = gso_batch_datagram(batch, i);
            singles[waiting++] =
                (struct gso_batch){batch->flow, batch->ecn, datagram, datagram.size};
            if (waiting == MESSAGES_MAX) {
                lost += send_datagrams(udp, singles, waiting);
                waiting = 0;
            }
        }
    }
    return lost + send_datagrams(udp, singles, waiting);
}

static struct endpoint *slot_for(const struct udp_socket *udp, const struct endpoint *remote)
{
    unsigned hash;
    HASH_VALUE(remote, sizeof *remote, hash);
    return &udp->without_gso[hash % WITHOUT_GSO_SLOTS];
}

static bool may_offload(const struct udp_socket *udp, const struct gso_batch *batch)
{
    const struct endpoint *remote = &batch->flow.remote;
    return udp->gso && (!udp->without_gso || !endpoint_equal(slot_for(udp, remote), remote));
}

static void stop_offloading(struct udp_socket *udp, const struct endpoint *remote)
{
    if (!udp->without_gso) {
        udp->without_gso = calloc(WITHOUT_GSO_SLOTS, sizeof *udp->without_gso);
        log_line(
            "the link to %s cannot offload UDP segmentation; going on without it on such paths",
            endpoint_text(remote).text);
    }
    if (udp->without_gso)
        *slot_for(udp, remote) = *remote;
}

/* EIO means that this path's device cannot offload. EMSGSIZE and EINVAL can mean datagrams over the
 * MTU, of which the last may still fit, and say nothing about the next GSO batch. */
static size_t retry_singly(struct udp_socket *udp, const struct gso_batch *batch, int cause)
{
    if (!has_several(batch) || (cause != EIO && cause != EMSGSIZE && cause != EINVAL))
        return gso_batch_length(batch);
    if (cause == EIO)
        stop_offloading(udp, &batch->flow.remote);
    return send_singly(udp, batch, 1);
}

size_t udp_send(struct udp_socket *udp, const struct gso_batch *batches, size_t count)
{
    size_t lost = 0;
    for (size_t done = 0, alike; done < count; done += MAX(alike, 1)) {
        const struct gso_batch *first = &batches[done];
        bool offloaded = may_offload(udp, first);
        for (alike = 1; done + alike < count && may_offload(udp, first + alike) == offloaded;)
            alike++;
        if (!offloaded)
            lost += send_singly(udp, first, alike);
        else if ((alike = send_leading(udp, first, alike)) == 0)
            lost += retry_singly(udp, first, errno);
    }
    return lost;
}
