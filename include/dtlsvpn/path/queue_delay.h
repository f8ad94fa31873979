/* How long a packet has waited in a path's queues, from its one-way delay.
 *
 * The two ends' clocks differ by an unknown amount, which cancels when the least delay is
 * subtracted. They also drift. But no packet can have waited longer on its way out than its round
 * trip exceeds the least one, and that needs only one clock. So the round trips correct the drift.
 */
#pragma once

#include "dtlsvpn/base/time.h"

/* Starts zeroed. */
struct queue_delay {
    usec_t least_rtt;     /* 0 before the first sample */
    uint32_t least_delay; /* the receiver's clock at an arrival, minus ours at the sending */
};

/* `arrival` is on the receiver's clock. `rtt` is without the time for which the ack was held. */
static inline usec_t queue_delay_sample(struct queue_delay *state, usec_t sent_at, uint32_t arrival,
                                        usec_t rtt)
{
    uint32_t delay = arrival - (uint32_t)sent_at;
    int32_t above_least = state->least_rtt > 0 ? (int32_t)(delay - state->least_delay) : 0;
    state->least_rtt = earlier(state->least_rtt ?: NEVER, rtt);
    usec_t queue = above_least > 0 ? earlier((usec_t)above_least, rtt - state->least_rtt) : 0;
    state->least_delay = delay - (uint32_t)queue;
    return queue;
}
