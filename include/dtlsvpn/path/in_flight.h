/* The packets that are under way on one path, and which of them are lost.
 *
 * As in RACK (RFC 8985), a packet is lost once a later one has arrived and a reordering window has
 * passed. That window starts at almost nothing, and grows only on a path that does reorder. */
#pragma once

#include "dtlsvpn/path/ack.h"
#include "dtlsvpn/path/kept_packet.h"

enum { LOSSES_REMEMBERED = 8 };

/* Starts zeroed. */
struct in_flight {
    struct packet_list packets; /* in the order in which they were sent */
    struct kept_packet *needed; /* the oldest of them that is not spare, or NULL */
    size_t bytes;
    uint64_t sent; /* packets so far */

    uint64_t acked_serial; /* of the latest packet that has arrived, from 1 */
    usec_t acked_rtt;      /* from its sending to its ack */
    usec_t reordering;     /* the window, beyond the least */

    /* If one of these arrives after all, the window was too short. */
    struct sent_record losses[LOSSES_REMEMBERED];
    size_t loss_count;
};

/* The packet has its space, sequence number and wire size. */
void in_flight_add(struct in_flight *flight, struct kept_packet *packet, usec_t now);

/* Moves the packets that `ack` covers to `acked`, in order. */
void in_flight_ack(struct in_flight *flight, const struct ack *ack, struct packet_list *acked,
                   usec_t now);

/* When the oldest packet will count as lost; NEVER unless it has been overtaken. */
usec_t in_flight_loss_at(const struct in_flight *flight);

/* The next packet that is lost by now, or NULL. */
struct kept_packet *in_flight_take_lost(struct in_flight *flight, usec_t now);

/* The oldest packet, whatever became of it, or NULL. */
struct kept_packet *in_flight_take_oldest(struct in_flight *flight);

/* Makes `needed` spare, since it has been sent on another path. */
void in_flight_release(struct in_flight *flight);

/* Takes `needed`, or gives NULL, to ask for an ack with. The ack of this transmission still counts,
 * however late. */
struct kept_packet *in_flight_take_probe(struct in_flight *flight);

/* Shortens the reordering window a little, since it has delayed a repair. */
static inline void in_flight_age_reordering(struct in_flight *flight)
{
    flight->reordering -= flight->reordering / 16;
}
