/* The data path's outer loop. Each turn takes a bounded batch from one device, so that neither
 * direction can starve the other, and ends by flushing what the batch has produced. */
#include "io_loop.h"

#include "streams.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* Packets are kept until their acks are read, so longer turns push them out of the cache. */
enum { TUN_PACKETS_PER_TURN = 64, TUN_BYTES_PER_TURN = 256 * 1024 };

struct watched_socket {
    struct udp_socket udp;
    quota_set quotas;
    ev_io watcher;
    struct io_loop *io_loop;
    struct watched_socket *next;
};

static struct watched_socket *find_socket(const struct io_loop *io_loop, uint32_t id)
{
    struct watched_socket *socket = io_loop->sockets;
    while (socket && socket->udp.id != id)
        socket = socket->next;
    return socket;
}

/* Datagrams that the kernel has refused are taken to be of the average size. */
static void meter_batches(const struct watched_socket *socket, const struct gso_batch *batches,
                          size_t count, size_t refused)
{
    if (socket->quotas == 0 || count == 0)
        return;
    uint64_t datagrams = 0, bytes = 0;
    for (size_t i = 0; i < count; i++) {
        datagrams += gso_batch_length(&batches[i]);
        bytes += batches[i].bytes.size;
    }
    bytes += datagrams * udp_header_size(socket->udp.local.ip.version);
    if (refused > 0)
        bytes -= bytes * refused / datagrams;
    quota_meter_add(socket->io_loop->quota_meter, socket->quotas, bytes);
}

static size_t send_on(struct watched_socket *socket, const struct gso_batch *batches, size_t count)
{
    size_t refused = udp_send(&socket->udp, batches, count);
    meter_batches(socket, batches, count, refused);
    return refused;
}

static void send_batches(void *context, const struct gso_batch *batches, size_t count)
{
    struct io_loop *io_loop = context;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && batches[end].flow.socket == batches[first].flow.socket)
            end++;
        if (batches[first].flow.transport == TRANSPORT_TCP) {
            io_loop->drops.count[DROP_SEND_FAILED] +=
                streams_send(io_loop, batches + first, end - first);
            continue;
        }
        struct watched_socket *socket = find_socket(io_loop, batches[first].flow.socket);
        io_loop->drops.count[DROP_SEND_FAILED] +=
            socket ? send_on(socket, batches + first, end - first) : end - first;
    }
}

static enum merging merging_for(const struct tun *tun)
{
    if (tun->udp_offloads)
        return MERGE_TCP_AND_UDP;
    return tun->offloads ? MERGE_TCP : MERGE_NOTHING;
}

static void write_to_tun(void *context, const struct offload *offload, const struct iovec *parts,
                         size_t count)
{
    struct io_loop *io_loop = context;
    if (tun_write(&io_loop->tun, offload, parts, count))
        return;
    io_loop->drops.count[DROP_TUN_FAILED] += count;
    if (errno == EINVAL && offload_is_merged_udp(offload) && io_loop->tun.udp_offloads) {
        io_loop->tun.udp_offloads = false;
        coalescer_set_merging(io_loop->coalescer, merging_for(&io_loop->tun));
        log_line("this kernel refuses merged UDP datagrams; writing them to the TUN device one by "
                 "one instead");
    }
}

void io_loop_advance(struct io_loop *io_loop, usec_t now)
{
    usec_t deadline = NEVER;
    if (io_loop->server)
        deadline = server_advance(io_loop->server, now);
    else if (io_loop->client)
        deadline = client_advance(io_loop->client, now);
    outbox_flush(&io_loop->outbox);
    clock_timer_set(&io_loop->timer, deadline);
}

/* One turn's worth. Returns whether that has emptied the device. */
static bool read_tun(struct io_loop *io_loop, bool only_queue, usec_t now)
{
    for (size_t count = 0, size = 0; count < TUN_PACKETS_PER_TURN && size < TUN_BYTES_PER_TURN;
         count++) {
        struct bytes packet;
        struct offload offload;
        enum tun_result result = tun_read(&io_loop->tun, io_loop->tun_buffer, &packet, &offload);
        if (result == TUN_GONE)
            runtime_fail(io_loop->runtime, "someone has deleted the tunnel's interface");
        if (result == TUN_GONE || result == TUN_EMPTY)
            return true;
        if (result == TUN_UNUSABLE) {
            io_loop->drops.count[DROP_BAD_PACKET]++;
            continue;
        }
        if (io_loop->client)
            client_send(io_loop->client, packet, &offload, now);
        else if (only_queue)
            server_queue(io_loop->server, packet, &offload, now);
        else
            server_send(io_loop->server, packet, &offload, now);
        size += packet.size;
    }
    return false;
}

/* The device drops anybody's packets when it is full. So a server that falls behind moves them to
 * its clients' own queues first, where a flood harms only its target. */
static bool catch_up(struct io_loop *io_loop, usec_t *now)
{
    bool emptied = false;
    for (usec_t until = *now + TUN_CATCH_UP_TIME; !emptied && *now < until; *now = clock_now())
        emptied = read_tun(io_loop, true, *now);
    return emptied;
}

static void on_tun(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct io_loop *io_loop = watcher->data;
    usec_t now = clock_now(), since = io_loop->tun_backlog_since ?: now;
    bool emptied = io_loop->server && now - since >= TUN_BACKLOG_TIME
                       ? catch_up(io_loop, &now)
                       : read_tun(io_loop, false, now);
    io_loop->tun_backlog_since = emptied ? 0 : since;
    outbox_flush(&io_loop->outbox);
    io_loop_advance(io_loop, now);
}

static void report_icmp_errors(const struct watched_socket *socket,
                               const struct udp_received *received, usec_t now)
{
    const struct io_loop *io_loop = socket->io_loop;
    if (received->refused && io_loop->client)
        client_hint_refused(io_loop->client, socket->udp.id);
    for (size_t i = 0; i < received->too_big_count; i++) {
        const struct udp_too_big *hint = &received->too_big[i];
        if (io_loop->share_too_big)
            io_loop->share_too_big(io_loop->share_context, hint);
        else if (io_loop->server)
            server_hint_mtu(io_loop->server, &hint->remote, hint->mtu, now);
        else
            client_hint_mtu(io_loop->client, socket->udp.id, hint->mtu, now);
    }
}

void io_loop_receive(struct io_loop *io_loop, const struct flow *flow, struct span datagram,
                     uint8_t ecn, usec_t now)
{
    if (io_loop->server)
        server_receive(io_loop->server, flow, datagram, ecn, now);
    else
        client_receive(io_loop->client, flow->socket, datagram, ecn, now);
}

void io_loop_end_turn(struct io_loop *io_loop, bool drained, usec_t now)
{
    coalescer_flush(io_loop->coalescer);
    /* The kernel answers a ping or acknowledges TCP during our write to the TUN device, so that
     * answer can be read now. A backlog is left to on_tun(), however many sockets have a turn. */
    if (drained && io_loop->tun_backlog_since == 0 && !read_tun(io_loop, false, now))
        io_loop->tun_backlog_since = now;
    outbox_flush(&io_loop->outbox);
    io_loop_advance(io_loop, now);
}

static void on_socket(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    const struct watched_socket *socket = watcher->data;
    struct io_loop *io_loop = socket->io_loop;
    struct udp_received received = udp_receive(&socket->udp, io_loop->inbox);
    meter_batches(socket, received.batches, received.count, 0);
    usec_t now = clock_now();
    for (const struct gso_batch *batch = received.batches;
         batch < received.batches + received.count; batch++) {
        for (size_t i = 0, length = gso_batch_length(batch); i < length; i++)
            io_loop_receive(io_loop, &batch->flow, gso_batch_datagram(batch, i), batch->ecn, now);
    }
    report_icmp_errors(socket, &received, now);
    io_loop_end_turn(io_loop, !received.more, now);
}

static void on_timer(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct io_loop *io_loop = watcher->data;
    clock_timer_acknowledge(&io_loop->timer);
    io_loop_advance(io_loop, clock_now());
}

void io_loop_share_too_big(struct io_loop *io_loop, too_big_callback *share, void *context)
{
    io_loop->share_too_big = share;
    io_loop->share_context = context;
}

bool io_loop_add_socket(struct io_loop *io_loop, uint32_t id, int fd)
{
    struct watched_socket *socket = calloc(1, sizeof *socket);
    if (!socket) {
        close(fd);
        return false;
    }
    udp_adopt(&socket->udp, fd, id, io_loop->udp_gso, io_loop->udp_gro);
    socket->io_loop = io_loop;
    ev_io_init(&socket->watcher, on_socket, fd, EV_READ);
    socket->watcher.data = socket;
    ev_set_priority(&socket->watcher, SOCKET_PRIORITY);
    ev_io_start(io_loop->runtime->loop, &socket->watcher);
    LL_APPEND(io_loop->sockets, socket);
    return true;
}

void io_loop_close_sockets_except(struct io_loop *io_loop, const struct path_spec *offers,
                                  size_t count)
{
    outbox_flush(&io_loop->outbox);
    for (struct watched_socket **link = &io_loop->sockets, *socket; (socket = *link) != NULL;) {
        bool offered = false;
        for (size_t i = 0; i < count; i++)
            offered |= offers[i].flow.transport == TRANSPORT_UDP &&
                       offers[i].flow.socket == socket->udp.id;
        if (offered) {
            link = &socket->next;
            continue;
        }
        *link = socket->next;
        ev_io_stop(io_loop->runtime->loop, &socket->watcher);
        udp_close(&socket->udp);
        free(socket);
    }
}

void io_loop_meter_sockets(struct io_loop *io_loop, struct quota_meter *quota_meter,
                           const struct path_spec *offers, size_t count)
{
    io_loop->quota_meter = quota_meter;
    for (size_t i = 0; i < count; i++) {
        struct watched_socket *socket = find_socket(io_loop, offers[i].flow.socket);
        if (socket && offers[i].flow.transport == TRANSPORT_UDP)
            socket->quotas = quota_meter_match(quota_meter, offers[i].link);
    }
}

void io_loop_set_tunnel(struct io_loop *io_loop, struct server *server, struct client *client)
{
    assert(!server || !client);
    io_loop->server = server;
    io_loop->client = client;
}

bool io_loop_start(struct io_loop *io_loop, struct runtime *runtime, const struct tun *tun,
                   bool udp_gso, bool udp_gro)
{
    assert(!io_loop->runtime);
    io_loop->runtime = runtime;
    io_loop->tun = *tun;
    io_loop->udp_gso = udp_gso;
    io_loop->udp_gro = udp_gro;
    io_loop->outbox.sink = send_batches;
    io_loop->outbox.context = io_loop;
    io_loop->inbox = udp_inbox_new();
    io_loop->coalescer = coalescer_new(merging_for(&io_loop->tun), write_to_tun, io_loop);
    if (!io_loop->inbox || !io_loop->coalescer || !clock_timer_open(&io_loop->timer))
        return false;
    ev_io_init(&io_loop->tun_watcher, on_tun, io_loop->tun.fd, EV_READ);
    ev_io_init(&io_loop->timer_watcher, on_timer, io_loop->timer.fd, EV_READ);
    io_loop->tun_watcher.data = io_loop->timer_watcher.data = io_loop;
    ev_io_start(io_loop->runtime->loop, &io_loop->tun_watcher);
    ev_io_start(io_loop->runtime->loop, &io_loop->timer_watcher);
    return true;
}

void io_loop_stop(struct io_loop *io_loop)
{
    io_loop_close_sockets_except(io_loop, NULL, 0);
    coalescer_free(io_loop->coalescer);
    udp_inbox_free(io_loop->inbox);
    free(io_loop->stream_memory);
}
