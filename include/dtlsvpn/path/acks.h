/* Tracks which data has arrived in each direction, from the acks that the two ends exchange.
 *
 * A record id is the record's sequence number, continued across rekeys. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stdbool.h>

struct ack {
    uint64_t end;    /* one past the highest record that has arrived */
    uint64_t latest; /* bit i: record `end - 1 - i` has arrived */
    /* Counts of packets and messages. They wrap. */
    uint32_t sent;
    uint32_t echo_sent;    /* `sent` in the last ack from the other end */
    uint32_t echo_arrived; /* how many had arrived when that ack did */
};

/* Loss in one direction, over intervals of LOSS_INTERVAL_MIN or more. */
struct loss_meter {
    usec_t since;
    bool started;
    uint32_t sent;
    uint32_t arrived;
    bool known;
    double loss;
    unsigned bad_intervals; /* in a row */
    usec_t bad_since;
};

struct acks {
    uint32_t sent;
    uint32_t arrived;
    uint32_t sent_at_last_ack;
    uint32_t echo_sent;
    uint32_t echo_arrived;
    usec_t ack_due;

    uint64_t sent_end;
    uint64_t confirmed_end;
    usec_t sent_at;
    usec_t unconfirmed_since; /* or the last progress, if that is later; NEVER with nothing out */

    usec_t arrived_at;
    usec_t arrival_gap; /* the usual time between arrivals */

    uint32_t packets_at_heartbeat;
    usec_t alive_at;  /* a heartbeat has shown that the path worked at this time */
    unsigned answers; /* to heartbeats, since the last arrival or move */
    struct loss_meter outbound;
    struct loss_meter inbound;
};

void acks_init(struct acks *acks);

void acks_sent(struct acks *acks, uint64_t record_id, usec_t now);
void acks_arrived(struct acks *acks, usec_t now);

/* Fills in the counts of an ack that leaves now. */
void acks_write(struct acks *acks, struct ack *ack);
/* Returns whether the ack shows progress. */
bool acks_read(struct acks *acks, const struct ack *ack, usec_t now);

/* A heartbeat was sent, or one that was sent at `requested_at` has been answered. */
void acks_heartbeat_sent(struct acks *acks);
void acks_heartbeat_answered(struct acks *acks, usec_t requested_at, usec_t now);

/* Starts the loss measurements again, as after a move to another path. */
void acks_restart(struct acks *acks, usec_t now);

/* When the path becomes suspect, because acks show no progress or a steady flow has stopped.
 * `timeout` is the path's. */
usec_t acks_suspect_at(const struct acks *acks, usec_t timeout);

/* Whether so many packets have passed since the last heartbeat that the RTT may have changed. */
bool acks_wants_sample(const struct acks *acks);

/* Whether exactly one heartbeat has been answered since data last arrived. That proves too little:
 * a server answers one heartbeat even at an address to which it sends no data, but not two. */
static inline bool acks_wants_second_answer(const struct acks *acks)
{
    return acks->answers == 1;
}

/* The loss in the worse direction, or `otherwise` while there has been too little data to tell. */
double acks_loss(const struct acks *acks, double otherwise);
/* Since when a direction has been losing too much for TCP to be of use, or NEVER. */
usec_t acks_lossy_since(const struct acks *acks);
