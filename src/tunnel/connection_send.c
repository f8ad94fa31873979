/* The send path: a packet is segmented into its flow's queue, and encrypted from there when the
 * scheduler has a path for it. While the link keeps up, that is at once. */
#include "dtlsvpn/tunnel/connection.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/ecn.h"
#include "dtlsvpn/packet/ip.h"
#include "dtlsvpn/packet/segment.h"

/* A server's clients take turns: one that has more to send goes behind the others that are due. */
enum { TURN_PACKETS_MAX = 256 };

static size_t number_size(const struct connection *connection)
{
    return connection_has_acks(connection) ? PACKET_NUMBER_SIZE : 0;
}

static void note_departure(const struct transmission *transmission,
                           const struct departure *departure)
{
    struct kept_packet *packet = transmission->packet;
    const struct path *path = transmission->subflow->path;
    packet->space = number_space_sending_name(departure->space);
    packet->sequence = departure->sequence;
    packet->largest_datagram = (uint16_t)departure->largest_datagram;
    packet->batch = departure->batch_size == 0 ? BATCH_NONE
                    : departure->batch_size + path_header_size(path) <= path->mtu.mtu
                        ? BATCH_WITHIN_MTU
                        : BATCH_BEYOND_MTU;
    /* The first record of a batch learns of that only from the second. */
    const struct packet_list *earlier_ones = &transmission->subflow->flight.packets;
    if (packet->batch != BATCH_NONE && earlier_ones->first &&
        earlier_ones->last->sequence + 1 == packet->sequence &&
        earlier_ones->last->batch == BATCH_NONE)
        earlier_ones->last->batch = packet->batch;
}

static void transmit(struct connection *connection, const struct transmission *transmission,
                     usec_t now)
{
    struct kept_packet *packet = transmission->packet;
    struct path *path = transmission->subflow->path;
    uint8_t *ip = kept_packet_ip(packet);
    struct span content = {ip - number_size(connection), number_size(connection) + packet->size};
    /* Other implementations would lose a mark of congestion (RFC 6040, 4.3). */
    struct send_options send_options = {.by_gso = path->gso == GSO_WORKS && !packet->goes_alone,
                                        .ecn = connection_is_ours(connection) ? ecn_of(ip) : 0};
    struct departure departure = connection_send_record(
        connection, path, connection->keys.sending->depth, CONTENT_DATA, content, send_options);

    packet->wire_size = (uint16_t)departure.wire_size;
    path->counts.retransmitted += transmission->is_repeat;
    path->counts.copies += packet->is_spare;
    if (departure.space && connection_has_acks(connection))
        note_departure(transmission, &departure);
    if (connection_is_ours(connection) && path != connection->express) {
        liveness_sent(&connection->liveness, now);
        if (departure.largest_datagram > path->mtu.base)
            path_sent_large(path, departure.largest_datagram, now);
    }
    scheduler_sent(connection->scheduler, transmission, now);
}

/* Asks the TCP sockets that seem full. */
static void find_room(const struct connection *connection, usec_t now)
{
    const struct path_set *paths = &connection->scheduler->allowed;
    for (size_t i = 0; i < paths->count && connection->scheduler->queue.count > 0; i++) {
        struct path *path = paths->paths[i];
        if (!path_is_tcp(path) || path->room > 0)
            continue;
        outbox_flush(connection->io->outbox);
        path->room = connection->io->room(connection->io->context, &path->flow);
        if (path->room == 0)
            path->blocked_at = now;
    }
}

/* False if its turn has ended first. */
static bool transmit_all(struct connection *connection, usec_t now)
{
    struct transmission next;
    for (size_t sent = 0; sent < TURN_PACKETS_MAX; sent++) {
        find_room(connection, now);
        if (!scheduler_next(connection->scheduler, &next, now))
            return true;
        transmit(connection, &next, now);
    }
    return false;
}

static bool provide_scheduler(struct connection *connection, usec_t now)
{
    if (connection->scheduler)
        return true;
    connection->scheduler = scheduler_new(connection->reorder.memory.pool, connection->io->drops,
                                          connection_has_acks(connection),
                                          connection_is_client(connection), connection->next_id);
    connection_update_scheduler(connection, false, now);
    return connection->scheduler != NULL;
}

static enum packet_order order_of(struct bytes packet)
{
    static const enum packet_order orders[] = {[TRAFFIC_TCP_DATA] = ORDER_ALWAYS,
                                               [TRAFFIC_TCP_ACK] = ORDER_NEVER,
                                               [TRAFFIC_REAL_TIME] = ORDER_NEVER,
                                               [TRAFFIC_SCTP] = ORDER_IF_BONDED,
                                               [TRAFFIC_OTHER] = ORDER_UNLESS_SPARSE};
    return orders[ip_traffic_kind(packet)];
}

static void enqueue(struct connection *connection, struct segmenter *segmenter,
                    struct flow_queue *flow, usec_t now)
{
    enum packet_order order = order_of(segmenter->packet);
    bool is_real_time = ip_is_real_time(segmenter->packet.data);
    for (size_t size; (size = segmenter_next_size(segmenter)) > 0;) {
        struct kept_packet *kept = fq_codel_add(&connection->scheduler->queue, flow, size, now);
        if (!kept)
            return;
        kept->order = (uint8_t)order;
        kept->is_real_time = is_real_time;
        segmenter_write(segmenter, kept_packet_ip(kept));
        connection->tx_bytes += size;
    }
}

/* What fits all paths of a bond. A path with an unusually small MTU, or none yet, is left to its
 * fragments rather than have the others carry tiny packets. */
static size_t common_room(const struct connection *connection)
{
    size_t room = SIZE_MAX;
    for (size_t i = 0; connection->bond && i < connection->bond->count; i++)
        if (connection->bond->paths[i]->mtu.mtu >= TUNNEL_MTU_MIN)
            room = MIN(room, connection_room(connection, connection->bond->paths[i]));
    return room < SIZE_MAX ? room : connection_room(connection, connection->path);
}

bool connection_queue_packet(struct connection *connection, struct bytes packet,
                             const struct offload *offload, usec_t now)
{
    struct segmenter segmenter;
    if (!segmenter_start(&segmenter, packet, offload)) {
        count_drop(connection->io, DROP_BAD_PACKET);
        return false;
    }
    /* TCP can be cut anywhere, so it never needs fragments. */
    segmenter_limit(&segmenter, common_room(connection) - number_size(connection));
    if (number_size(connection) + segmenter_next_size(&segmenter) >
        connection_content_max(connection)) {
        count_drop(connection->io, DROP_TOO_BIG);
        return false;
    }
    struct flow_queue *flow = provide_scheduler(connection, now)
                                  ? fq_codel_flow(&connection->scheduler->queue,
                                                  ip_flow_hash(packet, connection->flow_secret))
                                  : NULL;
    if (!flow) {
        count_drop(connection->io, DROP_CONGESTION);
        return false;
    }
    connection->scheduler->rate.bytes_per_second = connection->rate;
    enqueue(connection, &segmenter, flow, now);
    return true;
}

void connection_send_packet(struct connection *connection, struct bytes packet,
                            const struct offload *offload, usec_t now)
{
    if (connection_queue_packet(connection, packet, offload, now))
        transmit_all(connection, now);
}

static void send_reports(struct connection *connection)
{
    for (struct subflow *each = connection->scheduler->subflows; each; each = each->next) {
        if (each->report_is_due && each->path)
            connection_send_message(connection, each->path,
                                    &(struct message){MESSAGE_RATE_REPORT, .report = each->report});
        each->report_is_due = false;
    }
}

usec_t connection_send_waiting(struct connection *connection, usec_t now)
{
    struct scheduler *scheduler = connection->scheduler;
    if (!scheduler)
        return NEVER;
    scheduler_advance(scheduler, now);
    if (connection->express && scheduler->selection.count > 1 &&
        scheduler->selection.subflows[1]->probes > 0)
        connection_set_express(connection, NULL, now);
    send_reports(connection);
    if (!transmit_all(connection, now))
        return now + 1;
    if (!scheduler_is_empty(scheduler))
        return scheduler_deadline(scheduler);
    if (now < scheduler->used_at + BUFFERS_IDLE_TIME)
        return scheduler->used_at + BUFFERS_IDLE_TIME;
    connection->next_id = scheduler->next_id;
    connection->scheduler = NULL;
    scheduler_free(scheduler);
    return NEVER;
}
