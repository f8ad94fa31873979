/* Matches acks to the packets in flight. */
#include "dtlsvpn/path/in_flight.h"

#include "dtlsvpn/base/timers.h"

/* A packet that so many have overtaken is lost at once. That bounds the work for one ack. */
enum { OVERTAKEN_MAX = 2048 };

void in_flight_add(struct in_flight *flight, struct kept_packet *packet, usec_t now)
{
    flight->bytes += packet->wire_size;
    packet->serial = ++flight->sent;
    packet->sent_at = now;
    packet->in_flight = (uint32_t)flight->bytes;
    packet_list_append(&flight->packets, packet);
}

static void notice_reordering(struct in_flight *flight, const struct ack *ack)
{
    bool spurious = false;
    for (struct lost_record *each = flight->losses; each < flight->losses + LOSSES_REMEMBERED;
         each++) {
        if (each->end > 0 && each->space == ack->space && ack_covers(ack, each->end - 1)) {
            each->end = 0;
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
    struct packet_list *packets = &flight->packets;
    if (!packets->first ||
        (packets->first->space != ack->space && packets->last->space != ack->space))
        return;
    bool in_space = false;
    size_t skipped = 0;
    struct kept_packet *previous = NULL;
    for (struct kept_packet *packet = packets->first, *next; packet; packet = next) {
        next = packet->next;
        if (packet->space == ack->space ? packet->sequence > ack->largest : in_space)
            break;
        in_space = packet->space == ack->space;
        if (!in_space || !ack_covers(ack, packet->sequence)) {
            previous = packet;
            if (++skipped > OVERTAKEN_MAX)
                flight->acked_serial = MAX(flight->acked_serial, packet->serial);
            continue;
        }
        packet_list_append(acked, packet_list_remove(packets, previous));
        flight->bytes -= packet->wire_size;
        if (packet->serial > flight->acked_serial) {
            flight->acked_serial = packet->serial;
            flight->acked_rtt = now - packet->sent_at;
        }
    }
}

usec_t in_flight_loss_at(const struct in_flight *flight)
{
    const struct kept_packet *oldest = flight->packets.first;
    if (!oldest || oldest->serial > flight->acked_serial)
        return NEVER;
    if (flight->acked_serial - oldest->serial > OVERTAKEN_MAX)
        return oldest->sent_at;
    return oldest->sent_at + flight->acked_rtt + REORDERING_WINDOW_MIN + flight->reordering;
}

struct kept_packet *in_flight_take_lost(struct in_flight *flight, usec_t now)
{
    struct kept_packet *packet =
        now >= in_flight_loss_at(flight) ? in_flight_take_oldest(flight) : NULL;
    if (packet)
        flight->losses[flight->loss_count++ % LOSSES_REMEMBERED] =
            (struct lost_record){packet->space, packet->sequence + 1};
    return packet;
}

struct kept_packet *in_flight_take_oldest(struct in_flight *flight)
{
    struct kept_packet *packet = packet_list_remove(&flight->packets, NULL);
    if (packet)
        flight->bytes -= packet->wire_size;
    return packet;
}
