/* Matches acks to the packets in flight, and finds the lost ones. multipath/scheduler.c retransmits
 * them. */
#include "dtlsvpn/path/in_flight.h"

#include "dtlsvpn/base/timers.h"

/* An ack is read past no more missing packets than this, which bounds the work for one. Those are
 * then lost, as is any packet that so many have overtaken, and the next ack is read further. */
enum { OVERTAKEN_MAX = 2048 };

void in_flight_add(struct in_flight *flight, struct kept_packet *packet, usec_t now)
{
    flight->bytes += packet->wire_size;
    packet->serial = ++flight->sent;
    packet->sent_at = now;
    packet->in_flight = (uint32_t)flight->bytes;
    packet_list_append(&flight->packets, packet);
    if (!flight->needed && !packet->is_spare)
        flight->needed = packet;
}

static void find_next_needed(struct in_flight *flight)
{
    do
        flight->needed = flight->needed->next;
    while (flight->needed && flight->needed->is_spare);
}

void in_flight_release(struct in_flight *flight)
{
    flight->needed->is_spare = true;
    find_next_needed(flight);
}

static struct kept_packet *take_after(struct in_flight *flight, struct kept_packet *previous)
{
    struct kept_packet *packet = packet_list_remove(&flight->packets, previous);
    if (packet)
        flight->bytes -= packet->wire_size;
    if (packet && packet == flight->needed)
        find_next_needed(flight);
    return packet;
}

static bool has_arrived(const struct sent_record *record, const struct ack *ack)
{
    return record->end > 0 && record->space == ack->space && ack_covers(ack, record->end - 1);
}

static void notice_reordering(struct in_flight *flight, const struct ack *ack)
{
    bool spurious = false;
    for (size_t i = 0; i < LOSSES_REMEMBERED; i++) {
        if (has_arrived(&flight->losses[i], ack)) {
            flight->losses[i].end = 0;
            spurious = true;
        }
    }
    if (spurious)
        flight->reordering = earlier(flight->reordering + flight->acked_rtt / 8,
                                     later(flight->acked_rtt, flight->reordering));
}

void in_flight_ack(struct in_flight *flight, const struct ack *ack, struct packet_list *acked,
                   usec_t now)
{
    notice_reordering(flight, ack);
    /* After a rekey, the list begins with packets of the old space and ends with the new. */
    const struct packet_list *packets = &flight->packets;
    if (!packets->first ||
        (packets->first->space != ack->space && packets->last->space != ack->space))
        return;
    struct ack_cursor cursor = ack_cursor_of(ack);
    bool in_space = false;
    size_t skipped = 0;
    struct kept_packet *previous = NULL;
    for (struct kept_packet *packet = packets->first, *next; packet; packet = next) {
        next = packet->next;
        if (packet->space == ack->space ? packet->sequence > ack->largest : in_space) {
            if (has_arrived(&packet->probed, ack))
                packet_list_append(acked, take_after(flight, previous));
            return;
        }
        in_space = packet->space == ack->space;
        if (in_space && ack_cursor_covers(&cursor, packet->sequence)) {
            if (packet->serial > flight->acked_serial) {
                flight->acked_serial = packet->serial;
                flight->acked_rtt = now - packet->sent_at;
            }
            packet_list_append(acked, take_after(flight, previous));
        } else if (++skipped <= OVERTAKEN_MAX) {
            previous = packet;
        } else {
            flight->acked_serial = MAX(flight->acked_serial, packet->serial);
            return;
        }
    }
}

usec_t in_flight_loss_at(const struct in_flight *flight)
{
    const struct kept_packet *oldest = flight->packets.first;
    if (!oldest || oldest->serial > flight->acked_serial)
        return NEVER;
    if (flight->acked_serial - oldest->serial >= OVERTAKEN_MAX)
        return oldest->sent_at;
    return oldest->sent_at + flight->acked_rtt + REORDERING_WINDOW_MIN + flight->reordering;
}

struct kept_packet *in_flight_take_lost(struct in_flight *flight, usec_t now)
{
    struct kept_packet *packet =
        now >= in_flight_loss_at(flight) ? in_flight_take_oldest(flight) : NULL;
    if (packet)
        flight->losses[flight->loss_count++ % LOSSES_REMEMBERED] =
            (struct sent_record){packet->space, packet->sequence + 1};
    return packet;
}

struct kept_packet *in_flight_take_oldest(struct in_flight *flight)
{
    return take_after(flight, NULL);
}

struct kept_packet *in_flight_take_probe(struct in_flight *flight)
{
    if (!flight->needed)
        return NULL;
    struct kept_packet *previous = NULL;
    for (struct kept_packet *each = flight->packets.first; each != flight->needed;
         each = each->next)
        previous = each;
    struct kept_packet *packet = take_after(flight, previous);
    if (packet->probed.end == 0)
        packet->probed = (struct sent_record){packet->space, packet->sequence + 1};
    return packet;
}
