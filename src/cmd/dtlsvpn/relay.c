/* A transparent proxy. The namespace's firewall hands each new flow to a listener here, with its
 * destination intact. The flow then has an inner socket at that address, and an outer one. */
#include "relay.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/nftables.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/host/io/socket_options.h"

#include <arpa/nameser.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum {
    LISTEN_PORT = 4433,
    FLOWS_MAX = 240, /* of each protocol, so that all fit in 1024 descriptors */
    CHUNK_SIZE = 64 << 10,
};

static const ev_tstamp udp_idle_seconds = 60;
static const struct ip_address loopbacks[] = {{{127, 0, 0, 1}, 4}, {{[15] = 1}, 6}};

enum side { INNER, OUTER, SIDES };

/* One socket of a flow. */
struct end {
    struct relayed_flow *flow;
    ev_io readable;
    ev_io writable; /* awaited while the other end has data that this one has no room for */
    bool ended;     /* it has no more to read */
};

struct relayed_flow {
    struct relay *relay;
    struct end ends[SIDES];
    struct endpoint source, destination; /* of UDP, as the program sees them */
    ev_timer idle;
    struct relayed_flow *prev, *next;
};

struct flow_list {
    struct relayed_flow *first; /* the oldest */
    size_t count;
};

struct relay {
    struct ev_loop *loop;
    ev_io daemon;
    struct name_servers servers;
    ev_io listeners[2 * COUNT_OF(loopbacks)];
    size_t listener_count;
    struct flow_list tcp, udp;
    uint8_t chunk[CHUNK_SIZE];
};

static bool turn_on(int fd, int level, int option)
{
    return set_option(fd, level, option, 1);
}

/* `call` is bind() or connect(). */
static bool call_with(__typeof__(bind) *call, int fd, const struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(endpoint, &address);
    return call(fd, (struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS;
}

/* Flows */

static void close_socket(int fd, bool reset)
{
    if (fd >= 0 && reset)
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (fd >= 0)
        close(fd);
}

static void close_flow(struct relay *relay, struct flow_list *list, struct relayed_flow *flow)
{
    bool broken = !flow->ends[INNER].ended || !flow->ends[OUTER].ended;
    for (struct end *end = flow->ends; end < flow->ends + SIDES; end++) {
        ev_io_stop(relay->loop, &end->readable);
        ev_io_stop(relay->loop, &end->writable);
        close_socket(end->readable.fd, broken);
    }
    ev_timer_stop(relay->loop, &flow->idle);
    DL_DELETE(list->first, flow);
    list->count--;
    free(flow);
}

static struct end *other_end(struct end *end)
{
    return &end->flow->ends[end == &end->flow->ends[INNER] ? OUTER : INNER];
}

/* Reads only what the other socket has taken, so that nothing waits here. False at the flow's end.
 */
static bool copy_stream(struct relay *relay, struct end *from, struct end *to)
{
    ssize_t size = recv(from->readable.fd, relay->chunk, sizeof relay->chunk, MSG_PEEK);
    if (size < 0)
        return errno == EAGAIN;
    if (size == 0) {
        from->ended = true;
        ev_io_stop(relay->loop, &from->readable);
        return !to->ended && shutdown(to->writable.fd, SHUT_WR) == 0;
    }
    ssize_t sent = send(to->writable.fd, relay->chunk, (size_t)size, MSG_NOSIGNAL);
    if (sent >= 0)
        return recv(from->readable.fd, relay->chunk, (size_t)sent, 0) == sent;
    if (errno != EAGAIN)
        return false;
    ev_io_stop(relay->loop, &from->readable);
    ev_io_start(relay->loop, &to->writable);
    return true;
}

static void on_stream(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct end *end = watcher->data;
    struct relay *relay = end->flow->relay;
    if (!copy_stream(relay, end, other_end(end)))
        close_flow(relay, &relay->tcp, end->flow);
}

static void on_room(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    ev_io_stop(loop, watcher);
    ev_io_start(loop, &other_end(watcher->data)->readable);
}

static void on_datagram(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct end *end = watcher->data;
    struct relay *relay = end->flow->relay;
    ssize_t size = recv(watcher->fd, relay->chunk, sizeof relay->chunk, 0);
    if (size < 0)
        return;
    send(other_end(end)->writable.fd, relay->chunk, (size_t)size, 0);
    ev_timer_again(loop, &end->flow->idle);
}

static void on_idle(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct relayed_flow *flow = timer->data;
    close_flow(flow->relay, &flow->relay->udp, flow);
}

/* Returns a socket on the link that is connected or connecting, or -1. */
static int connect_outside(struct relay *relay, int type, struct endpoint destination)
{
    const struct ip_address *ip = &destination.ip;
    bool on_host = ip_scope(ip) == SCOPE_HOST;
    if (destination.port == NS_DEFAULTPORT && relay->servers.count > 0) {
        size_t index = on_host && ip->version == 4 ? ip->bytes[3] - (size_t)1 : 0;
        destination.ip = relay->servers.items[index < relay->servers.count ? index : 0];
    } else if (on_host) {
        return -1;
    }
    struct control_socket_request request = {(uint8_t)type, (uint8_t)ip->version};
    int fd = control_receive_socket(relay->daemon.fd, request);
    if (fd < 0 || call_with(connect, fd, &destination))
        return fd;
    close(fd);
    return -1;
}

/* Takes over `inner`. Returns NULL on failure. */
static struct relayed_flow *open_flow(struct relay *relay, int type, int inner,
                                      const struct endpoint *destination)
{
    bool stream = type == SOCK_STREAM;
    struct flow_list *list = stream ? &relay->tcp : &relay->udp;
    if (list->count == FLOWS_MAX)
        close_flow(relay, list, list->first);
    int fds[SIDES] = {inner, connect_outside(relay, type, *destination)};
    struct relayed_flow *flow = fds[OUTER] >= 0 ? calloc(1, sizeof *flow) : NULL;
    if (!flow) {
        close_socket(fds[INNER], true);
        close_socket(fds[OUTER], true);
        return NULL;
    }
    flow->relay = relay;
    flow->destination = *destination;
    for (size_t side = 0; side < SIDES; side++) {
        struct end *end = &flow->ends[side];
        end->flow = flow;
        ev_io_init(&end->readable, stream ? on_stream : on_datagram, fds[side], EV_READ);
        ev_io_init(&end->writable, on_room, fds[side], EV_WRITE);
        end->readable.data = end->writable.data = end;
        if (stream)
            turn_on(fds[side], IPPROTO_TCP, TCP_NODELAY);
    }
    ev_io_start(relay->loop, &flow->ends[OUTER].readable);
    ev_io_start(relay->loop, stream ? &flow->ends[OUTER].writable : &flow->ends[INNER].readable);
    ev_timer_init(&flow->idle, on_idle, 0, udp_idle_seconds);
    flow->idle.data = flow;
    DL_APPEND(list->first, flow);
    list->count++;
    return flow;
}

/* Listeners */

static void on_connection(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct endpoint destination = local_endpoint(fd);
    open_flow(watcher->data, SOCK_STREAM, fd, &destination);
}

/* Its socket is at the destination's address, to answer from there and to get what follows. */
static struct relayed_flow *find_or_open_udp(struct relay *relay, const struct endpoint *source,
                                             const struct endpoint *destination)
{
    for (struct relayed_flow *each = relay->udp.first; each; each = each->next)
        if (endpoint_equal(&each->source, source) &&
            endpoint_equal(&each->destination, destination))
            return each;
    int fd = socket(ip_family(&source->ip), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || !turn_on(fd, SOL_SOCKET, SO_REUSEADDR) || !turn_on(fd, IPPROTO_IP, IP_FREEBIND) ||
        !call_with(bind, fd, destination) || !call_with(connect, fd, source)) {
        close_socket(fd, false);
        return NULL;
    }
    struct relayed_flow *flow = open_flow(relay, SOCK_DGRAM, fd, destination);
    if (flow)
        flow->source = *source;
    return flow;
}

static void on_first_datagram(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct relay *relay = watcher->data;
    struct sockaddr_storage from;
    _Alignas(struct cmsghdr) char to[CMSG_SPACE(sizeof(struct sockaddr_in6))];
    struct msghdr message = {.msg_name = &from,
                             .msg_namelen = sizeof from,
                             .msg_iov = &(struct iovec){relay->chunk, sizeof relay->chunk},
                             .msg_iovlen = 1,
                             .msg_control = to,
                             .msg_controllen = sizeof to};
    ssize_t size = recvmsg(watcher->fd, &message, 0);
    const struct cmsghdr *control = size >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!control)
        return;
    struct endpoint source = endpoint_from_sockaddr((struct sockaddr *)&from);
    struct endpoint destination = endpoint_from_sockaddr((const void *)CMSG_DATA(control));
    struct relayed_flow *flow = find_or_open_udp(relay, &source, &destination);
    if (!flow)
        return;
    send(flow->ends[OUTER].writable.fd, relay->chunk, (size_t)size, 0);
    ev_timer_again(loop, &flow->idle);
}

static bool add_listener(struct relay *relay, const struct ip_address *loopback, int type)
{
    bool v6 = loopback->version == 6, stream = type == SOCK_STREAM;
    int level = v6 ? IPPROTO_IPV6 : IPPROTO_IP;
    int fd = socket(ip_family(loopback), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    ev_io *listener = &relay->listeners[relay->listener_count++];
    ev_io_init(listener, stream ? on_connection : on_first_datagram, fd, EV_READ);
    listener->data = relay;
    ev_io_start(relay->loop, listener);
    return turn_on(fd, level, v6 ? IPV6_TRANSPARENT : IP_TRANSPARENT) &&
           turn_on(fd, IPPROTO_IP, IP_FREEBIND) &&
           call_with(bind, fd, &(struct endpoint){*loopback, LISTEN_PORT}) &&
           (stream ? listen(fd, FLOWS_MAX) == 0
                   : turn_on(fd, level, v6 ? IPV6_RECVORIGDSTADDR : IP_RECVORIGDSTADDR));
}

/* What the programs send to each other stays theirs. A ping must not seem to be answered. */
static void write_table(FILE *out, const void *context)
{
    const struct ip_address *local = context;
    struct prefix host = prefix_of_host(local);
    nftables_begin_table(out, "dtlsvpn-relay", false);
    fprintf(out,
            "chain relay {\nmeta l4proto { tcp, udp } tproxy ip to 127.0.0.1:%1$d accept\n"
            "meta l4proto { tcp, udp } tproxy ip6 to [::1]:%1$d accept\n}\n"
            "chain sort { type filter hook prerouting priority mangle\n"
            "meta l4proto { tcp, udp } th dport %2$d goto relay\n"
            "ip daddr { 127.0.0.0/8, 224.0.0.0/3 } accept\nip6 daddr { ::1, ff00::/8 } accept\n",
            LISTEN_PORT, NS_DEFAULTPORT);
    nftables_write_destination(out, &host);
    fputs("accept\nmeta l4proto != { tcp, udp } drop\ngoto relay\n}\n}\n", out);
}

static bool divert(const struct ip_address *local, struct error *error)
{
    struct nftables *session = nftables_open(error);
    bool done = session && nftables_compose(session, write_table, local, error);
    nftables_close(session);
    if (!done)
        error_prefix(error, "cannot divert the program's traffic with tproxy");
    return done;
}

/* In this namespace only: an inner UDP socket may need any port. */
static bool allow_all_ports(void)
{
    FILE *file = fopen("/proc/sys/net/ipv4/ip_unprivileged_port_start", "we");
    if (!file)
        return false;
    fputs("0", file);
    return fclose(file) == 0;
}

static void close_all(struct relay *relay)
{
    ev_io_stop(relay->loop, &relay->daemon);
    while (relay->tcp.first)
        close_flow(relay, &relay->tcp, relay->tcp.first);
    while (relay->udp.first)
        close_flow(relay, &relay->udp, relay->udp.first);
    while (relay->listener_count > 0) {
        ev_io *listener = &relay->listeners[--relay->listener_count];
        ev_io_stop(relay->loop, listener);
        close(listener->fd);
    }
}

/* The daemon only ever answers, so anything else is the end of the connection. */
static void on_daemon(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    char byte;
    if (recv(watcher->fd, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
        return;
    close_all(watcher->data);
    log_line("the daemon has ended, so the program has lost its network");
}

struct relay *relay_start(struct ev_loop *loop, int daemon, const struct ip_address *local,
                          const struct name_servers *servers, struct error *error)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    relay->loop = loop;
    relay->servers = *servers;
    ev_io_init(&relay->daemon, on_daemon, daemon, EV_READ);
    relay->daemon.data = relay;
    ev_io_start(loop, &relay->daemon);
    bool listening = allow_all_ports();
    for (size_t i = 0; i < COUNT_OF(loopbacks) && loopbacks[i].version <= local->version; i++)
        listening = listening && add_listener(relay, &loopbacks[i], SOCK_STREAM) &&
                    add_listener(relay, &loopbacks[i], SOCK_DGRAM);
    if (listening ? divert(local, error) : fail(error, "cannot listen for the program: %m"))
        return relay;
    relay_stop(relay);
    return NULL;
}

void relay_stop(struct relay *relay)
{
    if (relay)
        close_all(relay);
    free(relay);
}
