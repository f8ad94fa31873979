/* Packets come through nfnetlink_log, and return through raw sockets. */
#include "inner_packet.h"

#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/packet/checksum.h"
#include "dtlsvpn/packet/ip.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netlink/attr.h>
#include <netlink/msg.h>

enum { TCP_CHECKSUM_OFFSET = 16, ICMP_CHECKSUM_OFFSET = 2 };

bool inner_packet_watch(struct ev_loop *loop, ev_io *watcher, enum inner_group group)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0)
        return false;
    ev_io_set(watcher, fd, EV_READ);
    ev_io_start(loop, watcher);
    struct {
        struct nlmsghdr header;
        struct nfgenmsg group;
        struct nlattr attribute;
        uint8_t command[NLA_ALIGNTO];
    } request = {{.nlmsg_len = sizeof request,
                  .nlmsg_type = NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG,
                  .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK},
                 {.res_id = htons((uint16_t)group)},
                 {sizeof request.attribute + sizeof(struct nfulnl_msg_config_cmd), NFULA_CFG_CMD},
                 {NFULNL_CFG_CMD_BIND}};
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;
    if (send(fd, &request, sizeof request, 0) < 0 || recv(fd, &answer, sizeof answer, 0) < 0)
        return false;
    errno = -answer.result.error;
    return errno == 0;
}

void inner_packet_close(struct ev_loop *loop, ev_io *watcher)
{
    if (!ev_is_active(watcher))
        return;
    ev_io_stop(loop, watcher);
    close(watcher->fd);
}

bool inner_packet_open_sender(uint16_t ip_version, int mark, int *fd)
{
    *fd = socket(ip_version == 6 ? AF_INET6 : AF_INET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
                 IPPROTO_RAW);
    return *fd < 0 ? errno == EAFNOSUPPORT : set_option(*fd, SOL_SOCKET, SO_MARK, mark);
}

struct span inner_packet_skip_header(struct span packet)
{
    uint8_t first = packet.size > 0 ? packet.data[0] : 0;
    size_t size = first >> 4 == 6 ? sizeof(struct ip6_hdr) : (size_t)4 * (first & 0x0f);
    size = MIN(size, packet.size);
    return (struct span){packet.data + size, packet.size - size};
}

bool inner_packet_receive(int fd, struct span room, struct inner_packet *packet)
{
    struct nlmsghdr *message = (void *)room.data;
    ssize_t size = recv(fd, message, room.size, 0);
    const struct nlattr *attribute =
        size > 0 && nlmsg_ok(message, (int)size)
            ? nlmsg_find_attr(message, sizeof(struct nfgenmsg), NFULA_PAYLOAD)
            : NULL;
    if (!attribute)
        return false;
    struct span whole = {nla_data(attribute), (size_t)nla_len(attribute)};
    struct ip_ends ends;
    if (!ip_read_ends(span_bytes(whole), &ends))
        return false;
    *packet = (struct inner_packet){ends.source, ends.destination, inner_packet_skip_header(whole)};
    return true;
}

static uint32_t sum_address(const struct ip_address *ip)
{
    return checksum_sum((struct bytes){ip->bytes, ip_size(ip)});
}

static void set_checksum(uint8_t protocol, const struct inner_packet *packet)
{
    uint8_t *field = packet->payload.data +
                     (protocol == IPPROTO_TCP ? TCP_CHECKSUM_OFFSET : ICMP_CHECKSUM_OFFSET);
    field[0] = field[1] = 0;
    uint32_t sum = checksum_sum(span_bytes(packet->payload));
    if (protocol != IPPROTO_ICMP)
        sum += sum_address(&packet->source) + sum_address(&packet->destination) + protocol +
               (uint32_t)packet->payload.size;
    uint16_t checksum = htons(checksum_finish(sum));
    memcpy(field, &checksum, sizeof checksum);
}

void inner_packet_send(int fd, uint8_t protocol, const struct inner_packet *packet)
{
    set_checksum(protocol, packet);
    /* The kernel fills in IPv4's length and checksum. */
    struct ip v4 = {.ip_v = 4, .ip_hl = sizeof v4 / 4, .ip_ttl = IPDEFTTL, .ip_p = protocol};
    memcpy(&v4.ip_src, packet->source.bytes, sizeof v4.ip_src);
    memcpy(&v4.ip_dst, packet->destination.bytes, sizeof v4.ip_dst);
    struct ip6_hdr v6 = {.ip6_flow = htonl(UINT32_C(6) << 28),
                         .ip6_plen = htons((uint16_t)packet->payload.size),
                         .ip6_nxt = protocol,
                         .ip6_hlim = IPDEFTTL};
    memcpy(&v6.ip6_src, packet->source.bytes, sizeof v6.ip6_src);
    memcpy(&v6.ip6_dst, packet->destination.bytes, sizeof v6.ip6_dst);

    struct iovec parts[] = {packet->source.version == 6 ? (struct iovec){&v6, sizeof v6}
                                                        : (struct iovec){&v4, sizeof v4},
                            {packet->payload.data, packet->payload.size}};
    struct sockaddr_storage to;
    socklen_t size = endpoint_to_sockaddr(&(struct endpoint){.ip = packet->destination}, &to);
    struct msghdr message = {
        .msg_name = &to, .msg_namelen = size, .msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    sendmsg(fd, &message, 0);
}
