/* A transparent proxy. The namespace's firewall hands each new flow to a listener here, with its
 * destination intact. The flow then has an inner socket at that address, and an outer one. */
#include "relay.h"

#include "inner_packet.h"
#include "namespace.h"
#include "ping_relay.h"
#include "relay_filter.h"
#include "syn_hold.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/socket_options.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <utlist.h>

enum {
    FLOWS_MAX = 4096, /* of each protocol */
    OTHER_DESCRIPTORS = SYN_HOLD_MAX + 64,
    CHUNK_SIZE = 64 << 10,
};

static const ev_tstamp udp_idle_seconds = 60;
/* The kernel may pace the last bytes of a program that has ended. */
static const ev_tstamp pacing_seconds = 1;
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
    ev_tstamp inner_read_at; /* of TCP */
    struct relayed_flow *prev, *next;
};

struct flow_list {
    struct relayed_flow *first; /* the longest idle */
    size_t count;
};

struct relay {
    struct ev_loop *loop;
    struct outside outside;
    ev_io daemons[OUTSIDE_DAEMONS_MAX];
    struct syn_hold *syns;
    struct ping_relay *pings;
    ev_io listeners[2 * COUNT_OF(loopbacks)];
    size_t listener_count;
    struct flow_list tcp, udp;
    uint8_t chunk[CHUNK_SIZE];
};

static bool turn_on(int fd, int level, int option)
{
    return set_option(fd, level, option, 1);
}

/* Flows */

static void close_socket(int fd, bool reset)
{
    if (fd >= 0 && reset)
        set_reset_on_close(fd, true);
    if (fd >= 0)
        close(fd);
}

static struct end *other_end(struct end *end)
{
    return &end->flow->ends[end == &end->flow->ends[INNER] ? OUTER : INNER];
}

/* A stream that is cut short must not seem complete. */
static void close_flow(struct relay *relay, struct flow_list *list, struct relayed_flow *flow)
{
    for (struct end *end = flow->ends; end < flow->ends + SIDES; end++) {
        ev_io_stop(relay->loop, &end->readable);
        ev_io_stop(relay->loop, &end->writable);
        close_socket(end->readable.fd, !other_end(end)->ended);
    }
    ev_timer_stop(relay->loop, &flow->idle);
    DL_DELETE(list->first, flow);
    list->count--;
    free(flow);
}

static void mark_used(struct flow_list *list, struct relayed_flow *flow)
{
    DL_DELETE(list->first, flow);
    DL_APPEND(list->first, flow);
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
    (void)events;
    struct end *end = watcher->data;
    struct relay *relay = end->flow->relay;
    if (end == &end->flow->ends[INNER])
        end->flow->inner_read_at = ev_now(loop);
    if (copy_stream(relay, end, other_end(end)))
        mark_used(&relay->tcp, end->flow);
    else
        close_flow(relay, &relay->tcp, end->flow);
}

static void on_room(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    ev_io_stop(loop, watcher);
    ev_io_start(loop, &other_end(watcher->data)->readable);
}

/* After a change of link, the outer socket's address may be gone. The next datagram gets a new one.
 */
static void send_datagram(struct relay *relay, struct end *to, size_t size)
{
    if (send(to->writable.fd, relay->chunk, size, 0) < 0 &&
        (errno == ENETUNREACH || errno == EINVAL || errno == EADDRNOTAVAIL)) {
        close_flow(relay, &relay->udp, to->flow);
        return;
    }
    mark_used(&relay->udp, to->flow);
    ev_timer_again(relay->loop, &to->flow->idle);
}

static void on_datagram(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct end *end = watcher->data;
    struct relay *relay = end->flow->relay;
    ssize_t size = recv(watcher->fd, relay->chunk, sizeof relay->chunk, 0);
    if (size >= 0)
        send_datagram(relay, other_end(end), (size_t)size);
}

static void on_idle(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct relayed_flow *flow = timer->data;
    close_flow(flow->relay, &flow->relay->udp, flow);
}

static size_t flows_max(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    rlim_t spare = files.rlim_cur - MIN(files.rlim_cur, (rlim_t)OTHER_DESCRIPTORS);
    return (size_t)MIN(spare / 2 / SIDES + 1, (rlim_t)FLOWS_MAX);
}

/* Takes over both sockets, of which the outer may be -1. Returns NULL on failure. */
static struct relayed_flow *open_flow(struct relay *relay, bool stream, int inner, int outer)
{
    struct flow_list *list = stream ? &relay->tcp : &relay->udp;
    if (list->first && list->count >= flows_max())
        close_flow(relay, list, list->first);
    int fds[SIDES] = {inner, outer};
    struct relayed_flow *flow = fds[OUTER] >= 0 ? calloc(1, sizeof *flow) : NULL;
    if (!flow) {
        close_socket(fds[INNER], true);
        close_socket(fds[OUTER], true);
        return NULL;
    }
    flow->relay = relay;
    for (size_t side = 0; side < SIDES; side++) {
        struct end *end = &flow->ends[side];
        end->flow = flow;
        ev_io_init(&end->readable, stream ? on_stream : on_datagram, fds[side], EV_READ);
        ev_io_init(&end->writable, on_room, fds[side], EV_WRITE);
        end->readable.data = end->writable.data = end;
        ev_io_start(relay->loop, &end->readable);
        if (stream)
            turn_on(fds[side], IPPROTO_TCP, TCP_NODELAY);
    }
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
    struct relay *relay = watcher->data;
    struct sockaddr_storage from;
    int fd = accept4(watcher->fd, (struct sockaddr *)&from, &(socklen_t){sizeof from},
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct endpoint source = endpoint_from_sockaddr((struct sockaddr *)&from);
    struct endpoint destination = local_endpoint(fd);
    open_flow(relay, true, fd, syn_hold_take(relay->syns, &source, &destination));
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
        !bind_endpoint(fd, destination) || !connect_endpoint(fd, source)) {
        close_socket(fd, false);
        return NULL;
    }
    struct relayed_flow *flow =
        open_flow(relay, false, fd, outside_connect(&relay->outside, CONTROL_UDP, *destination));
    if (flow) {
        flow->source = *source;
        flow->destination = *destination;
    }
    return flow;
}

static void on_first_datagram(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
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
    if (flow)
        send_datagram(relay, &flow->ends[OUTER], (size_t)size);
}

static bool add_listener(struct relay *relay, const struct ip_address *loopback, int type)
{
    bool v6 = loopback->version == 6, stream = type == SOCK_STREAM;
    int level = v6 ? IPPROTO_IPV6 : IPPROTO_IP;
    int fd = socket(ip_family(loopback), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno == EAFNOSUPPORT;
    ev_io *listener = &relay->listeners[relay->listener_count++];
    ev_io_init(listener, stream ? on_connection : on_first_datagram, fd, EV_READ);
    listener->data = relay;
    ev_io_start(relay->loop, listener);
    return turn_on(fd, level, v6 ? IPV6_TRANSPARENT : IP_TRANSPARENT) &&
           turn_on(fd, IPPROTO_IP, IP_FREEBIND) &&
           bind_endpoint(fd, &(struct endpoint){*loopback, RELAY_PORT}) &&
           (stream ? listen(fd, FLOWS_MAX) == 0
                   : turn_on(fd, level, v6 ? IPV6_RECVORIGDSTADDR : IP_RECVORIGDSTADDR));
}

static void close_flows(struct relay *relay)
{
    while (relay->tcp.first)
        close_flow(relay, &relay->tcp, relay->tcp.first);
    while (relay->udp.first)
        close_flow(relay, &relay->udp, relay->udp.first);
}

/* A daemon only ever answers, so anything else is the end of the connection. */
static void on_daemon(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct relay *relay = watcher->data;
    char byte;
    if (recv(watcher->fd, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
        return;
    ev_io_stop(loop, watcher);
    if (!outside_remove_daemon(&relay->outside, watcher->fd))
        return;
    close_flows(relay);
    syn_hold_clear(relay->syns);
    ping_relay_clear(relay->pings);
    log_line(
        relay->outside.daemon_count == 0
            ? "the daemon has ended, so the program has lost its network"
            : "a daemon has ended, so the program has lost its connections; it can make new ones");
}

static bool listen_for_all(struct relay *relay)
{
    relay->syns = syn_hold_start(relay->loop, &relay->outside);
    relay->pings = relay->syns ? ping_relay_start(relay->loop, &relay->outside) : NULL;
    /* An inner UDP socket may need any port. */
    bool listening = relay->pings && namespace_allow_all_ports();
    for (size_t i = 0; i < COUNT_OF(loopbacks); i++)
        listening = listening && add_listener(relay, &loopbacks[i], SOCK_STREAM) &&
                    add_listener(relay, &loopbacks[i], SOCK_DGRAM);
    return listening;
}

struct relay *relay_start(struct ev_loop *loop, const struct outside *outside,
                          const struct closed_network *network, struct error *error)
{
    struct relay *relay = calloc(1, sizeof *relay);
    if (!relay) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    relay->loop = loop;
    relay->outside = *outside;
    for (size_t i = 0; i < outside->daemon_count; i++) {
        ev_io_init(&relay->daemons[i], on_daemon, outside->daemons[i], EV_READ);
        relay->daemons[i].data = relay;
        ev_io_start(loop, &relay->daemons[i]);
    }
    if (listen_for_all(relay) ? relay_filter_set(network, error)
                              : fail(error, "cannot listen for the program: %m"))
        return relay;
    relay_stop(relay);
    return NULL;
}

static bool is_readable(const ev_io *watcher)
{
    return poll(&(struct pollfd){watcher->fd, POLLIN, 0}, 1, 0) > 0;
}

static bool any_has_backlog(const struct flow_list *list, ev_tstamp now)
{
    for (const struct relayed_flow *each = list->first; each; each = each->next)
        if (!each->ends[INNER].ended && (now < each->inner_read_at + pacing_seconds ||
                                         is_readable(&each->ends[INNER].readable)))
            return true;
    return false;
}

bool relay_has_backlog(const struct relay *relay)
{
    for (size_t i = 0; i < relay->listener_count; i++)
        if (is_readable(&relay->listeners[i]))
            return true;
    ev_tstamp now = ev_now(relay->loop);
    return any_has_backlog(&relay->tcp, now) || any_has_backlog(&relay->udp, now);
}

void relay_stop(struct relay *relay)
{
    if (!relay)
        return;
    close_flows(relay);
    syn_hold_stop(relay->syns);
    ping_relay_stop(relay->pings);
    for (size_t i = 0; i < relay->listener_count; i++)
        inner_packet_close(relay->loop, &relay->listeners[i]);
    for (size_t i = 0; i < COUNT_OF(relay->daemons); i++)
        ev_io_stop(relay->loop, &relay->daemons[i]);
    free(relay);
}
