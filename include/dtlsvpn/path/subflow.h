/* The sending side of one path, while packets flow: what is in flight, and when more may follow.
 *
 * The word is Multipath TCP's. A subflow outlives its use of a path, until the last of its packets
 * are acknowledged or lost. */
#pragma once

#include "dtlsvpn/path/congestion.h"
#include "dtlsvpn/path/in_flight.h"
#include "dtlsvpn/path/loss_control.h"
#include "dtlsvpn/path/path.h"
#include "dtlsvpn/path/queue_delay.h"

struct subflow {
    struct path *path; /* NULL once it takes no more packets */
    struct flow flow;  /* the path's, when the subflow began */
    bool toward_server;
    struct in_flight flight;
    usec_t lost_at; /* when a packet was last lost; 0 if never */

    struct rtt rtt;
    struct queue_delay delay;
    struct round round;
    uint32_t round_arrival; /* of the last packet before the round */
    struct {
        uint32_t arrival;
        size_t bytes;
    } burst; /* what has arrived since then, for the round's peak rate */
    struct congestion congestion;
    struct loss_control loss_control;
    double paced_until; /* in microseconds; a fast link needs their fractions */

    usec_t timer_from;      /* the last ack, probe, or first packet after a pause */
    usec_t progress_at;     /* the same without the probes */
    unsigned probes;        /* since the last ack */
    uint64_t outage_serial; /* packets up to this one were sent before the last outage ended */
    bool may_probe;         /* one packet may go, whatever the window */

    struct rate_meter meter;
    struct rate_report report;
    bool report_is_due; /* the caller sends it, and clears this */

    /* Estimates, for a bond */
    double rate; /* in bytes per second: what it carries when full, or any more; 0 if unknown */
    usec_t busy_until; /* when the link will have sent all that it has, at that rate */
    usec_t latest_rtt;
    usec_t latest_queue;
    double usual_queue;
    usec_t long_queue_since; /* NEVER while its queue is short enough for a call */
    double usual_loss;       /* but for what its buffer drops when that is full */
    double call_window;      /* with so many bytes in flight, a call would seldom have been late */

    /* Its part in a bond: multipath/path_selection.h */
    struct {
        usec_t transit;       /* how long a packet that is sent now will take */
        usec_t delay;         /* and what its flows must reckon with; NEVER while it is silent */
        usec_t lagging_since; /* 0 while it is worth using for bulk */
        usec_t bulk_at;       /* when it last took a bulk packet */
        usec_t full_at;       /* when it last turned one away */
        usec_t full_since;
        usec_t copies_until;      /* when its copies will have taken no more than their share */
        struct kept_packet *copy; /* to be sent next */
    } use;
    struct subflow *next;
};

/* What a packet may ask of a subflow. */
enum urgency {
    URGENCY_BACKLOG, /* it has waited, and is paced */
    URGENCY_FRESH,   /* it has just come, and its own sender has done the pacing */
    URGENCY_COPY,    /* of a sparse flow's packet, for which it leaves room */
    URGENCY_SPARSE,  /* it may exceed the window a little */
};

void subflow_init(struct subflow *subflow, struct path *path, bool toward_server, usec_t now);

/* When it takes such a packet; NEVER if that needs an ack first, or room in a TCP socket. */
usec_t subflow_ready_at(const struct subflow *subflow, enum urgency urgency, usec_t now);

/* The round trip without any queue. */
usec_t subflow_least_rtt(const struct subflow *subflow);

/* How long a packet that is sent now will wait behind our others. */
usec_t subflow_expected_queue(const struct subflow *subflow, usec_t now);

/* When it has stalled or died, unless an ack comes first. */
usec_t subflow_silent_at(const struct subflow *subflow);

/* When the ack of a packet in flight is overdue. */
usec_t subflow_overdue_at(const struct subflow *subflow, const struct kept_packet *packet);

/* The packet has its space, sequence number and wire size. */
void subflow_sent(struct subflow *subflow, struct kept_packet *packet, usec_t now);

/* Moves what has arrived to `acked`. `backlogged` says that packets are waiting for a path. */
void subflow_ack(struct subflow *subflow, const struct ack *ack, bool backlogged,
                 struct packet_list *acked, usec_t now);

/* Moves what is to be sent again to `lost`. */
void subflow_advance(struct subflow *subflow, struct packet_list *lost, usec_t now);
usec_t subflow_deadline(const struct subflow *subflow);

/* Has the next subflow_advance() ask for an ack, by sending one packet again. */
static inline void subflow_probe_now(struct subflow *subflow)
{
    subflow->timer_from = 0;
}

/* Whether it is the link that holds packets back, and not a window that has yet to open. */
bool subflow_is_settled(const struct subflow *subflow, usec_t now);
