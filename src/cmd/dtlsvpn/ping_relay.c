/* All requests of one IP version share a socket outside, so each gets a sequence number of ours, by
 * which its reply finds the way back. */
#include "ping_relay.h"

#include "inner_packet.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/packet/checksum.h"

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <stdlib.h>
#include <unistd.h>

enum { REQUESTS_KEPT = 1024 };

/* RFC 792 and RFC 4443. */
struct echo_header {
    uint8_t type, code;
    uint16_t checksum, id, sequence;
};

struct echo_request {
    struct ip_address source, destination;
    uint16_t id, sequence; /* the program's */
};

/* Of one IP version. */
struct ping_sockets {
    struct ping_relay *relay;
    int sender;
    ev_io replies; /* outside */
    bool raw;      /* so it hears all replies to this host, and its identifier is ours to set */
};

struct ping_relay {
    struct ev_loop *loop;
    const struct outside *outside;
    ev_io receiver;
    struct ping_sockets sockets[IP_VERSIONS];
    bool warned;
    uint16_t id, next_sequence;
    struct echo_request requests[REQUESTS_KEPT];
    _Alignas(uint32_t) uint8_t room[INNER_PACKET_OVERHEAD + IP_MAXPACKET];
};

static void on_reply(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    const struct ping_sockets *sockets = watcher->data;
    struct ping_relay *relay = sockets->relay;
    struct sockaddr_storage from = {0};
    ssize_t size = recvfrom(watcher->fd, relay->room, sizeof relay->room, 0,
                            (struct sockaddr *)&from, &(socklen_t){sizeof from});
    struct ip_address source = endpoint_from_sockaddr((struct sockaddr *)&from).ip;
    bool v6 = source.version == 6;
    struct span reply = {relay->room, size > 0 ? (size_t)size : 0};
    if (sockets->raw && !v6)
        reply = inner_packet_skip_header(reply);
    struct echo_header header;
    if (reply.size < sizeof header)
        return;
    memcpy(&header, reply.data, sizeof header);
    const struct echo_request *request = &relay->requests[ntohs(header.sequence) % REQUESTS_KEPT];
    if (header.type != (v6 ? ICMP6_ECHO_REPLY : ICMP_ECHOREPLY) ||
        (sockets->raw && header.id != relay->id) || !ip_equal(&request->destination, &source))
        return;
    header.id = request->id;
    header.sequence = request->sequence;
    memcpy(reply.data, &header, sizeof header);
    inner_packet_send(sockets->sender, v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
                      &(struct inner_packet){source, request->source, reply});
}

static bool open_outside(struct ping_sockets *sockets, const struct ip_address *destination)
{
    struct ping_relay *relay = sockets->relay;
    int fd = outside_open(relay->outside, CONTROL_PING, destination);
    if (fd < 0) {
        if (!relay->warned && !relay->outside->one_link && relay->outside->daemon_count > 0)
            log_line("ping needs sudo here, or a net.ipv4.ping_group_range that has root's group");
        relay->warned = true;
        return false;
    }
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    sockets->raw = type == SOCK_RAW;
    ev_io_set(&sockets->replies, fd, EV_READ);
    ev_io_start(relay->loop, &sockets->replies);
    return true;
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct ping_relay *relay = watcher->data;
    struct inner_packet packet;
    struct echo_header header;
    if (!inner_packet_receive(watcher->fd, (struct span){relay->room, sizeof relay->room},
                              &packet) ||
        packet.payload.size < sizeof header)
        return;
    struct ping_sockets *sockets = &relay->sockets[index_of_version(packet.source.version)];
    if ((!ev_is_active(&sockets->replies) && !open_outside(sockets, &packet.destination)) ||
        !outside_aim_ping(relay->outside, sockets->replies.fd, &packet.destination))
        return;
    memcpy(&header, packet.payload.data, sizeof header);
    relay->requests[relay->next_sequence % REQUESTS_KEPT] =
        (struct echo_request){packet.source, packet.destination, header.id, header.sequence};
    header =
        (struct echo_header){.type = packet.source.version == 6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO,
                             .id = relay->id,
                             .sequence = htons(relay->next_sequence++)};
    memcpy(packet.payload.data, &header, sizeof header);
    /* The kernel replaces this, except for a raw socket in IPv4. */
    header.checksum = htons(checksum_finish(checksum_sum(span_bytes(packet.payload))));
    memcpy(packet.payload.data, &header, sizeof header);
    struct sockaddr_storage to;
    socklen_t size = endpoint_to_sockaddr(&(struct endpoint){.ip = packet.destination}, &to);
    sendto(sockets->replies.fd, packet.payload.data, packet.payload.size, 0, (struct sockaddr *)&to,
           size);
}

struct ping_relay *ping_relay_start(struct ev_loop *loop, const struct outside *outside)
{
    struct ping_relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return NULL;
    relay->loop = loop;
    relay->outside = outside;
    relay->id = (uint16_t)getpid();
    ev_init(&relay->receiver, on_request);
    relay->receiver.data = relay;
    bool done = inner_packet_watch(loop, &relay->receiver, INNER_GROUP_PING);
    for (size_t i = 0; i < IP_VERSIONS; i++) {
        struct ping_sockets *sockets = &relay->sockets[i];
        *sockets = (struct ping_sockets){relay, .sender = -1};
        ev_init(&sockets->replies, on_reply);
        sockets->replies.data = sockets;
        done = done && inner_packet_open_sender(version_at_index(i), 0, &sockets->sender);
    }
    if (done)
        return relay;
    int cause = errno;
    ping_relay_stop(relay);
    errno = cause;
    return NULL;
}

void ping_relay_clear(struct ping_relay *relay)
{
    for (size_t i = 0; i < IP_VERSIONS; i++)
        inner_packet_close(relay->loop, &relay->sockets[i].replies);
}

void ping_relay_stop(struct ping_relay *relay)
{
    if (!relay)
        return;
    ping_relay_clear(relay);
    inner_packet_close(relay->loop, &relay->receiver);
    for (size_t i = 0; i < IP_VERSIONS; i++)
        if (relay->sockets[i].sender >= 0)
            close(relay->sockets[i].sender);
    free(relay);
}
