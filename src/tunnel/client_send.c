/* The client's packets: straight to the connection while the link keeps up, and otherwise through a
 * fair queue, before they are encrypted. */
#include "client_state.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ip.h"
#include "dtlsvpn/packet/segment.h"

/* Whether the link takes a super-packet of `size` bytes now, or with 1, any single packet. */
static bool link_takes(struct client *client, size_t size, usec_t now)
{
    const struct path *path = client->connection.path;
    struct backlog_limit *backlog_limit = &client->backlog_limit;
    if (!path)
        return true; /* the connection holds the newest, or drops them */
    if (client->backlog_socket != path->flow.socket) {
        client->backlog_socket = path->flow.socket;
        backlog_limit_init(backlog_limit);
    }
    if (backlog_limit_room(backlog_limit, now) < size) {
        outbox_flush(client->io->outbox);
        backlog_limit_sample(backlog_limit,
                             client->io->backlog(client->io->context, path->flow.socket), now);
    }
    return backlog_limit_room(backlog_limit, now) >= size;
}

static void send_now(struct client *client, struct bytes packet, const struct offload *offload,
                     usec_t now)
{
    if (!client->connected) {
        count_drop(client->io, DROP_NOT_CONNECTED);
        return;
    }
    backlog_limit_sent(&client->backlog_limit, packet.size);
    connection_send_packet(&client->connection, packet, offload, now);
}

static bool has_waiting(const struct client *client)
{
    return client->queue && !fq_codel_is_empty(client->queue);
}

static void send_next(struct client *client, usec_t now)
{
    struct bytes packet = fq_codel_take(client->queue, now);
    if (packet.size > 0)
        send_now(client, packet, &(struct offload){0}, now);
}

/* A queue is made for one MTU, and larger packets would bypass it. */
static bool provide_queue(struct client *client, usec_t now)
{
    if (client->queue && client->queue_mtu == client->mtu)
        return true;
    while (has_waiting(client))
        send_next(client, now);
    fq_codel_free(client->queue);
    client->queue = fq_codel_new(client->mtu, &client->io->drops->count[DROP_CONGESTION]);
    client->queue_mtu = client->mtu;
    return client->queue != NULL;
}

/* False if the packet cannot wait: for lack of memory, or because it exceeds the tunnel's MTU. */
static bool enqueue(struct client *client, struct bytes packet, const struct offload *offload,
                    usec_t now)
{
    struct segmenter segmenter;
    if (!provide_queue(client, now) || !segmenter_start(&segmenter, packet, offload))
        return false;
    client->queued_at = now;
    segmenter_limit(&segmenter, connection_room(&client->connection));
    uint32_t hash = ip_flow_hash(packet, client->flow_secret);
    for (size_t size; (size = segmenter_next_size(&segmenter)) > 0;) {
        uint8_t *room = fq_codel_add(client->queue, hash, size, now);
        if (!room)
            return false; /* only at the first segment, since none is larger */
        segmenter_write(&segmenter, room);
    }
    return true;
}

void client_send(struct client *client, struct bytes packet, const struct offload *offload,
                 usec_t now)
{
    struct ip_ends ends;
    if (!ip_read_ends(packet, &ends)) {
        count_drop(client->io, DROP_BAD_PACKET);
    } else if (!client_reaches(client, &ends.destination)) {
        count_drop(client->io, DROP_NO_ROUTE);
    } else {
        client->last_packet_at = now;
        bool waits = client->connected &&
                     (has_waiting(client) ||
                      !link_takes(client, offload->segment_size > 0 ? packet.size : 1, now));
        if (!waits || !enqueue(client, packet, offload, now))
            send_now(client, packet, offload, now);
    }
}

usec_t client_send_waiting(struct client *client, usec_t now)
{
    while (has_waiting(client)) {
        if (!link_takes(client, 1, now))
            return backlog_limit_retry_at(&client->backlog_limit);
        send_next(client, now);
    }
    if (client->queue && now >= client->queued_at + QUEUE_IDLE_TIME) {
        fq_codel_free(client->queue);
        client->queue = NULL;
    }
    return client->queue ? client->queued_at + QUEUE_IDLE_TIME : NEVER;
}
