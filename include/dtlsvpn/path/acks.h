/* What has become of the data in both directions, from the reports that the two ends exchange.
 *
 * Records are named by marks: their sequence numbers, continued across key renewals. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stdbool.h>

struct report {
    uint64_t end;    /* one past the highest record that has arrived */
    uint64_t latest; /* bit i: record `end - 1 - i` has arrived */
    /* Counts of packets and messages. They wrap. */
    uint32_t sent;
    uint32_t echo_sent;    /* `sent` in the last report from the other end */
    uint32_t echo_arrived; /* how many had arrived when that report did */
};

/* Loss in one direction, over spans of a second or more. */
struct loss_meter {
    usec_t since;
    bool started;
    uint32_t sent;
    uint32_t arrived;
    bool known;
    double loss;
    unsigned bad_spans; /* in a row */
    usec_t bad_since;
};

struct acks {
    uint32_t sent;
    uint32_t arrived;
    uint32_t sent_when_reported;
    uint32_t echo_sent;
    uint32_t echo_arrived;
    usec_t report_due;

    uint64_t sent_end;
    uint64_t confirmed_end;
    usec_t sent_at;
    usec_t unconfirmed_since; /* or the last progress, if that is later; NEVER with nothing out */

    usec_t arrived_at;
    usec_t arrival_gap; /* the usual time between arrivals */

    uint32_t moved_when_asked;
    usec_t explained_up_to; /* a heartbeat has shown that the path worked then */
    unsigned answers;       /* to heartbeats, since the last arrival or move */
    struct loss_meter outbound;
    struct loss_meter inbound;
};

void acks_init(struct acks *acks);

void acks_sent(struct acks *acks, uint64_t mark, usec_t now);
void acks_arrived(struct acks *acks, usec_t now);

/* Fills in the counts of a report that leaves now. */
void acks_write_report(struct acks *acks, struct report *report);
/* Returns whether the report shows progress. */
bool acks_read_report(struct acks *acks, const struct report *report, usec_t now);

/* A heartbeat was sent, or one that was sent at `asked_at` has been answered. */
void acks_asked(struct acks *acks);
void acks_explained(struct acks *acks, usec_t asked_at, usec_t now);

/* What went before says nothing about the path or the peer's counts from now on. */
void acks_restart(struct acks *acks, usec_t now);

/* When the path becomes suspect, because reports show no progress or a steady flow has stopped.
 * `timeout` is the path's. */
usec_t acks_suspect_at(const struct acks *acks, usec_t timeout);

/* Whether so much has moved since the last heartbeat that the round-trip time may have changed. */
bool acks_wants_sample(const struct acks *acks);

/* Whether a single heartbeat is all that explains why nothing arrives. A server answers one even at
 * an address to which it does not send data, but not two. */
static inline bool acks_wants_second_answer(const struct acks *acks)
{
    return acks->answers == 1;
}

/* The loss in the worse direction, or `otherwise` while too little has moved to tell. */
double acks_loss(const struct acks *acks, double otherwise);
/* Since when a direction has been losing too much for TCP to be of use, or NEVER. */
usec_t acks_lossy_since(const struct acks *acks);
