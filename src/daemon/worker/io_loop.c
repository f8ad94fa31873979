/* The data path's outer loop. Each turn takes a bounded batch from one device, so that neither
 * direction can starve the other, and ends by flushing what the batch has produced. */
#include "carrier.h"

#include "dtlsvpn/base/log.h"

#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* As many bytes as one turn takes from a socket. */
enum { TUN_PACKETS_PER_TURN = 64, TUN_BYTES_PER_TURN = 1024 * 1024 };

static struct port *find_port(const struct carrier *carrier, uint32_t id)
{
    struct port *port = carrier->ports;
    while (port && port->udp.id != id)
        port = port->next;
    return port;
}

static void send_trains(void *context, const struct train *trains, size_t count)
{
    struct carrier *carrier = context;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && trains[end].flow.socket == trains[first].flow.socket)
            end++;
        struct port *port = find_port(carrier, trains[first].flow.socket);
        carrier->drops.count[DROP_SEND_FAILED] +=
            port ? udp_send(&port->udp, trains + first, end - first) : end - first;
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
    struct carrier *carrier = context;
    if (tun_write(&carrier->tun, offload, parts, count))
        return;
    carrier->drops.count[DROP_TUN_FAILED] += count;
    if (errno == EINVAL && offload_is_merged_udp(offload) && carrier->tun.udp_offloads) {
        carrier->tun.udp_offloads = false;
        coalescer_set_merging(carrier->coalescer, merging_for(&carrier->tun));
        log_line("this kernel refuses merged UDP datagrams; going on without them");
    }
}

static void deliver(void *context, struct span packet, bool fleeting)
{
    const struct carrier *carrier = context;
    coalescer_add(carrier->coalescer, packet);
    if (fleeting)
        coalescer_flush(carrier->coalescer);
}

void pump_settle(struct carrier *carrier, usec_t now)
{
    usec_t deadline = NEVER;
    if (carrier->server)
        deadline = server_advance(carrier->server, now);
    else if (carrier->client)
        deadline = client_advance(carrier->client, now);
    outbox_flush(&carrier->outbox);
    clock_timer_set(&carrier->timer, deadline);
}

static void drain_tun(struct carrier *carrier, usec_t now)
{
    for (size_t count = 0, size = 0; count < TUN_PACKETS_PER_TURN && size < TUN_BYTES_PER_TURN;
         count++) {
        struct bytes packet;
        struct offload offload;
        enum tun_result result = tun_read(&carrier->tun, carrier->tun_buffer, &packet, &offload);
        if (result == TUN_GONE)
            carrier_fail(carrier, "someone has deleted the tunnel's interface");
        if (result == TUN_GONE || result == TUN_EMPTY)
            break;
        if (result == TUN_UNUSABLE) {
            carrier->drops.count[DROP_BAD_PACKET]++;
            continue;
        }
        if (carrier->server)
            server_send(carrier->server, packet, &offload, now);
        else
            client_send(carrier->client, packet, &offload, now);
        size += packet.size;
    }
    outbox_flush(&carrier->outbox);
}

static void on_tun(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct carrier *carrier = watcher->data;
    usec_t now = clock_now();
    drain_tun(carrier, now);
    pump_settle(carrier, now);
}

static void pass_on_hints(const struct port *port, const struct udp_batch *batch, usec_t now)
{
    const struct carrier *carrier = port->carrier;
    if (batch->refused && carrier->client)
        client_hint_refused(carrier->client, port->udp.id);
    for (size_t i = 0; i < batch->too_big_count; i++) {
        const struct udp_too_big *hint = &batch->too_big[i];
        if (carrier->server)
            server_hint_mtu(carrier->server, &hint->remote, hint->mtu, now);
        else
            client_hint_mtu(carrier->client, port->udp.id, hint->mtu, now);
    }
}

static void on_port(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    const struct port *port = watcher->data;
    struct carrier *carrier = port->carrier;
    struct udp_batch batch = udp_receive(&port->udp, carrier->inbox);
    usec_t now = clock_now();
    for (const struct train *train = batch.trains; train < batch.trains + batch.count; train++) {
        for (size_t i = 0, length = train_length(train); i < length; i++) {
            if (carrier->server)
                server_receive(carrier->server, &train->flow, train_datagram(train, i), train->ecn,
                               now);
            else
                client_receive(carrier->client, port->udp.id, train_datagram(train, i), train->ecn,
                               now);
        }
    }
    coalescer_flush(carrier->coalescer);
    pass_on_hints(port, &batch, now);
    /* The kernel answers a ping or acknowledges TCP within our write, so that need not wait. */
    if (!batch.more)
        drain_tun(carrier, now);
    pump_settle(carrier, now);
}

static void on_timer(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct carrier *carrier = watcher->data;
    clock_timer_acknowledge(&carrier->timer);
    pump_settle(carrier, clock_now());
}

void pump_add_port(struct carrier *carrier, uint32_t id, int fd)
{
    struct port *port = calloc(1, sizeof *port);
    if (!port) {
        close(fd);
        carrier_fail(carrier, "out of memory for a socket");
        return;
    }
    udp_adopt(&port->udp, fd, id, carrier->udp_gso, carrier->udp_gro);
    port->carrier = carrier;
    ev_io_init(&port->watcher, on_port, fd, EV_READ);
    port->watcher.data = port;
    /* An answer that is waiting must be seen before the timer declares it missing. */
    ev_set_priority(&port->watcher, 1);
    ev_io_start(carrier->loop, &port->watcher);
    LL_APPEND(carrier->ports, port);
}

void pump_close_ports_but(struct carrier *carrier, const struct offer *offers, size_t count)
{
    outbox_flush(&carrier->outbox);
    for (struct port **link = &carrier->ports, *port; (port = *link) != NULL;) {
        bool offered = false;
        for (size_t i = 0; i < count; i++)
            offered |= offers[i].flow.socket == port->udp.id;
        if (offered) {
            link = &port->next;
            continue;
        }
        *link = port->next;
        ev_io_stop(carrier->loop, &port->watcher);
        close(port->udp.fd);
        free(port);
    }
}

bool pump_start(struct carrier *carrier)
{
    carrier->outbox.sink = send_trains;
    carrier->outbox.context = carrier;
    carrier->host.outbox = &carrier->outbox;
    carrier->host.drops = &carrier->drops;
    carrier->host.deliver = deliver;
    carrier->host.backlog = backlog;
    carrier->inbox = udp_inbox_new();
    carrier->coalescer = coalescer_new(merging_for(&carrier->tun), write_to_tun, carrier);
    if (!carrier->inbox || !carrier->coalescer || !clock_timer_open(&carrier->timer))
        return false;
    ev_io_init(&carrier->tun_watcher, on_tun, carrier->tun.fd, EV_READ);
    ev_io_init(&carrier->timer_watcher, on_timer, carrier->timer.fd, EV_READ);
    carrier->tun_watcher.data = carrier->timer_watcher.data = carrier;
    ev_io_start(carrier->loop, &carrier->tun_watcher);
    ev_io_start(carrier->loop, &carrier->timer_watcher);
    return true;
}

void pump_stop(struct carrier *carrier)
{
    pump_close_ports_but(carrier, NULL, 0);
    coalescer_free(carrier->coalescer);
    udp_inbox_free(carrier->inbox);
}
