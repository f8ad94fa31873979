/* What the acks of one round trip have shown. The congestion controller decides once a round. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

struct round {
    usec_t started_at; /* it ends with the ack of a packet that was sent after this */
    unsigned acked;    /* packets */
    unsigned lost;
    size_t acked_bytes;
    double rate;      /* at which those arrived, in bytes per second; set at its end */
    double peak_rate; /* the highest over a quarter of a round trip */
    bool limited;     /* the window or the pacer has held packets back */
    bool detoured;    /* its acks have come by another path, so its round trip is not the path's */

    unsigned samples;
    usec_t queue; /* the standing delay: the least, which jitter and bursts do not raise */
    double mean_queue;
    usec_t most_queue;
    usec_t least_rtt;
    usec_t most_rtt;
    double rtt;       /* the mean */
    double in_flight; /* the mean, when the sampled packets were sent */
    size_t most_in_flight;
};

static inline void round_add_sample(struct round *round, usec_t queue, usec_t rtt, size_t in_flight)
{
    bool first = round->samples++ == 0;
    round->queue = first ? queue : earlier(round->queue, queue);
    round->least_rtt = first ? rtt : earlier(round->least_rtt, rtt);
    round->most_rtt = later(round->most_rtt, rtt);
    round->most_queue = later(round->most_queue, queue);
    round->mean_queue += ((double)queue - round->mean_queue) / round->samples;
    round->most_in_flight = MAX(round->most_in_flight, in_flight);
    round->rtt += ((double)rtt - round->rtt) / round->samples;
    round->in_flight += ((double)in_flight - round->in_flight) / round->samples;
}
