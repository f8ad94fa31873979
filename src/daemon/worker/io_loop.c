/* The data path's outer loop. Each turn takes a bounded batch from one device, so that neither
 * direction can starve the other, and ends by flushing what the batch has produced. */
#include "worker.h"

#include "dtlsvpn/base/log.h"

#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* As many bytes as one turn takes from a socket. */
enum { TUN_PACKETS_PER_TURN = 64, TUN_BYTES_PER_TURN = 1024 * 1024 };

static struct port *find_port(const struct worker *worker, uint32_t id)
{
    struct port *port = worker->ports;
    while (port && port->udp.id != id)
        port = port->next;
    return port;
}

static void send_batches(void *context, const struct gso_batch *batches, size_t count)
{
    struct worker *worker = context;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && batches[end].flow.socket == batches[first].flow.socket)
            end++;
        struct port *port = find_port(worker, batches[first].flow.socket);
        worker->drops.count[DROP_SEND_FAILED] +=
            port ? udp_send(&port->udp, batches + first, end - first) : end - first;
    }
}

static size_t backlog(void *context, uint32_t socket)
{
    const struct port *port = find_port(context, socket);
    return port ? udp_backlog(&port->udp) : 0;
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
    struct worker *worker = context;
    if (tun_write(&worker->tun, offload, parts, count))
        return;
    worker->drops.count[DROP_TUN_FAILED] += count;
    if (errno == EINVAL && offload_is_merged_udp(offload) && worker->tun.udp_offloads) {
        worker->tun.udp_offloads = false;
        coalescer_set_merging(worker->coalescer, merging_for(&worker->tun));
        log_line("this kernel refuses merged UDP datagrams; going on without them");
    }
}

static void deliver(void *context, struct span packet, bool transient)
{
    const struct worker *worker = context;
    coalescer_add(worker->coalescer, packet);
    if (transient)
        coalescer_flush(worker->coalescer);
}

void io_loop_advance(struct worker *worker, usec_t now)
{
    usec_t deadline = NEVER;
    if (worker->server)
        deadline = server_advance(worker->server, now);
    else if (worker->client)
        deadline = client_advance(worker->client, now);
    outbox_flush(&worker->outbox);
    clock_timer_set(&worker->timer, deadline);
}

static void drain_tun(struct worker *worker, usec_t now)
{
    for (size_t count = 0, size = 0; count < TUN_PACKETS_PER_TURN && size < TUN_BYTES_PER_TURN;
         count++) {
        struct bytes packet;
        struct offload offload;
        enum tun_result result = tun_read(&worker->tun, worker->tun_buffer, &packet, &offload);
        if (result == TUN_GONE)
            worker_fail(worker, "someone has deleted the tunnel's interface");
        if (result == TUN_GONE || result == TUN_EMPTY)
            break;
        if (result == TUN_UNUSABLE) {
            worker->drops.count[DROP_BAD_PACKET]++;
            continue;
        }
        if (worker->server)
            server_send(worker->server, packet, &offload, now);
        else
            client_send(worker->client, packet, &offload, now);
        size += packet.size;
    }
    outbox_flush(&worker->outbox);
}

static void on_tun(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct worker *worker = watcher->data;
    usec_t now = clock_now();
    drain_tun(worker, now);
    io_loop_advance(worker, now);
}

static void pass_on_hints(const struct port *port, const struct udp_received *received, usec_t now)
{
    const struct worker *worker = port->worker;
    if (received->refused && worker->client)
        client_hint_refused(worker->client, port->udp.id);
    for (size_t i = 0; i < received->too_big_count; i++) {
        const struct udp_too_big *hint = &received->too_big[i];
        if (worker->server)
            server_hint_mtu(worker->server, &hint->remote, hint->mtu, now);
        else
            client_hint_mtu(worker->client, port->udp.id, hint->mtu, now);
    }
}

static void on_port(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    const struct port *port = watcher->data;
    struct worker *worker = port->worker;
    struct udp_received received = udp_receive(&port->udp, worker->inbox);
    usec_t now = clock_now();
    for (const struct gso_batch *batch = received.batches;
         batch < received.batches + received.count; batch++) {
        for (size_t i = 0, length = gso_batch_length(batch); i < length; i++) {
            if (worker->server)
                server_receive(worker->server, &batch->flow, gso_batch_datagram(batch, i),
                               batch->ecn, now);
            else
                client_receive(worker->client, port->udp.id, gso_batch_datagram(batch, i),
                               batch->ecn, now);
        }
    }
    coalescer_flush(worker->coalescer);
    pass_on_hints(port, &received, now);
    /* The kernel answers a ping or acknowledges TCP within our write, so that need not wait. */
    if (!received.more)
        drain_tun(worker, now);
    io_loop_advance(worker, now);
}

static void on_timer(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct worker *worker = watcher->data;
    clock_timer_acknowledge(&worker->timer);
    io_loop_advance(worker, clock_now());
}

void io_loop_add_socket(struct worker *worker, uint32_t id, int fd)
{
    struct port *port = calloc(1, sizeof *port);
    if (!port) {
        close(fd);
        worker_fail(worker, "out of memory for a socket");
        return;
    }
    udp_adopt(&port->udp, fd, id, worker->udp_gso, worker->udp_gro);
    port->worker = worker;
    ev_io_init(&port->watcher, on_port, fd, EV_READ);
    port->watcher.data = port;
    /* An answer that is waiting must be seen before the timer declares it missing. */
    ev_set_priority(&port->watcher, 1);
    ev_io_start(worker->loop, &port->watcher);
    LL_APPEND(worker->ports, port);
}

void io_loop_close_sockets_except(struct worker *worker, const struct offer *offers, size_t count)
{
    outbox_flush(&worker->outbox);
    for (struct port **link = &worker->ports, *port; (port = *link) != NULL;) {
        bool offered = false;
        for (size_t i = 0; i < count; i++)
            offered |= offers[i].flow.socket == port->udp.id;
        if (offered) {
            link = &port->next;
            continue;
        }
        *link = port->next;
        ev_io_stop(worker->loop, &port->watcher);
        close(port->udp.fd);
        free(port);
    }
}

bool io_loop_start(struct worker *worker)
{
    worker->outbox.sink = send_batches;
    worker->outbox.context = worker;
    worker->io.outbox = &worker->outbox;
    worker->io.drops = &worker->drops;
    worker->io.deliver = deliver;
    worker->io.backlog = backlog;
    worker->inbox = udp_inbox_new();
    worker->coalescer = coalescer_new(merging_for(&worker->tun), write_to_tun, worker);
    if (!worker->inbox || !worker->coalescer || !clock_timer_open(&worker->timer))
        return false;
    ev_io_init(&worker->tun_watcher, on_tun, worker->tun.fd, EV_READ);
    ev_io_init(&worker->timer_watcher, on_timer, worker->timer.fd, EV_READ);
    worker->tun_watcher.data = worker->timer_watcher.data = worker;
    ev_io_start(worker->loop, &worker->tun_watcher);
    ev_io_start(worker->loop, &worker->timer_watcher);
    return true;
}

void io_loop_stop(struct worker *worker)
{
    io_loop_close_sockets_except(worker, NULL, 0);
    coalescer_free(worker->coalescer);
    udp_inbox_free(worker->inbox);
}
