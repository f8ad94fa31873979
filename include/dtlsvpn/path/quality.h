/* What one direction of a path carries and loses, as its sender has measured it. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stdbool.h>
#include <stddef.h>

/* What the sender has found in one interval. It tells the receiver too, while anything is amiss. */
struct rate_report {
    double rate; /* that has arrived, in bytes per second */
    double loss;
    bool saturated; /* the link has carried all that it could */
    bool lossy;     /* for long enough to look for another link */
};

/* Starts zeroed. */
struct quality {
    double capacity; /* in bytes per second: its rate when last saturated, or any higher since */
    double peak;
    usec_t measured_at; /* when `capacity` was last a limit, and not just a rate; 0 if never */
    double loss;
    usec_t reported_at;
    usec_t slow_since; /* these two are 0 while it is not */
    usec_t lossy_since;
};

void quality_update(struct quality *quality, const struct rate_report *report, usec_t now);

/* A measurement other than by traffic. */
void quality_set_capacity(struct quality *quality, double capacity, usec_t now);

/* Whether the link has faded: it carries too little for most uses, or a fraction of what it did. */
bool quality_is_faded(const struct quality *quality);

/* Since when a faded link has been holding traffic back, if that is long enough to leave it; else
 * NEVER. */
usec_t quality_slow_since(const struct quality *quality, usec_t now);
/* Since when it has been losing too much to be of use, or NEVER. */
usec_t quality_lossy_since(const struct quality *quality, usec_t now);

/* Turns acks and losses into reports. Starts zeroed. */
struct rate_meter {
    usec_t since; /* 0 until the first ack */
    uint32_t since_arrival;
    size_t bytes;
    size_t saturated_bytes; /* the caller's count of those that arrived while more were waiting */

    usec_t loss_since;
    unsigned acked;
    unsigned lost;
    unsigned bad_intervals; /* in a row */
    double loss;
};

/* Packets have arrived, the last of them at `arrival` on the receiver's clock. Returns true if that
 * completes a report. */
bool rate_meter_acked(struct rate_meter *meter, unsigned packets, size_t bytes, uint32_t arrival,
                      struct rate_report *report, usec_t now);
