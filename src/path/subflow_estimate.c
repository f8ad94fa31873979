/* A subflow's rate, delay and loss, by which it is compared with the others of a bond. */
#include "subflow_estimate.h"

#include "dtlsvpn/base/timers.h"

#define LOSS_MEMORY     1000.0 /* packets */
#define CALL_WINDOW_MIN 4500.0
#define CALL_WINDOW_MAX 1e9

void estimate_init(struct subflow *subflow)
{
    const struct path *path = subflow->path;
    subflow->rate = path->quality[PATH_OUTBOUND].capacity;
    subflow->usual_queue = path->queue == NEVER ? 0 : (double)path->queue;
    subflow->call_window = CALL_WINDOW_MAX;
    subflow->long_queue_since = NEVER;
}

usec_t subflow_least_rtt(const struct subflow *subflow)
{
    return subflow->delay.least_rtt ?: subflow->rtt.least ?: RTT_INITIAL;
}

/* 0 while the rate is unknown. */
static usec_t time_to_send(const struct subflow *subflow, size_t bytes)
{
    return subflow->rate > 0 ? (usec_t)MIN((double)(bytes * SECOND) / subflow->rate, (double)MINUTE)
                             : 0;
}

/* What is in flight says so in the long run, and what was just sent does after a pause. */
usec_t subflow_expected_queue(const struct subflow *subflow, usec_t now)
{
    usec_t all = time_to_send(subflow, subflow->flight.bytes);
    usec_t rtt = subflow_least_rtt(subflow) + congestion_foreign_delay(&subflow->congestion);
    return between(all - earlier(all, rtt + rtt / ACKS_PER_RTT),
                   later(subflow->busy_until, now) - now, all);
}

/* The receiver waits longer with the ack of the last few packets. */
usec_t subflow_overdue_at(const struct subflow *subflow, const struct kept_packet *packet)
{
    const struct congestion *congestion = &subflow->congestion;
    usec_t rtt = later(subflow_least_rtt(subflow), subflow->latest_rtt - subflow->latest_queue);
    if (subflow->path) /* its acks may cease to come by a quicker one */
        rtt = later(rtt, subflow->path->rtt.least);
    usec_t held = subflow->flight.sent - packet->serial < ACK_PACKETS
                      ? ACK_DELAY
                      : earlier(rtt / ACKS_PER_RTT, ACK_DELAY);
    usec_t expected = rtt + congestion_foreign_delay(congestion) + congestion->target;
    return packet->sent_at +
           later(expected, earlier(time_to_send(subflow, packet->in_flight), 4 * expected)) +
           congestion->target / 2 + held + OVERDUE_MARGIN;
}

usec_t subflow_silent_at(const struct subflow *subflow)
{
    const struct kept_packet *oldest = subflow->flight.packets.first;
    return oldest ? later(subflow_overdue_at(subflow, oldest),
                          subflow->progress_at + ACK_DELAY + subflow->congestion.target)
                  : NEVER;
}

void estimate_sent(struct subflow *subflow, const struct kept_packet *packet, usec_t now)
{
    subflow->busy_until =
        between(now, subflow->busy_until, now + time_to_send(subflow, subflow->flight.bytes)) +
        time_to_send(subflow, packet->wire_size);
}

void estimate_sample(struct subflow *subflow, usec_t queue, usec_t rtt, usec_t now)
{
    subflow->latest_queue = queue;
    subflow->latest_rtt = rtt;
    subflow->long_queue_since =
        queue > COPY_QUEUE_MAX ? earlier(subflow->long_queue_since, now) : NEVER;
}

/* The call window falls at once to what would have kept a packet's queue short, and recovers over a
 * second, since a link that has just faded is likely to do so again. */
void estimate_acked(struct subflow *subflow, const struct kept_packet *packet, usec_t now)
{
    double rtt =
        (double)(subflow->delay.least_rtt + congestion_foreign_delay(&subflow->congestion));
    double fitting = packet->in_flight * (rtt + (double)CALL_QUEUE_MAX) /
                     (double)(subflow->delay.least_rtt + subflow->latest_queue);
    double elapsed = (double)(now - subflow->progress_at);
    subflow->call_window =
        MIN(subflow->call_window * (1 + elapsed / (double)CALL_WINDOW_RECOVERY), CALL_WINDOW_MAX);
    if (fitting < packet->in_flight)
        subflow->call_window = MAX(MIN(subflow->call_window, fitting), CALL_WINDOW_MIN);
}

/* A round that has not filled the link says only how much it carries, and delays, at least. */
void estimate_end_round(struct subflow *subflow, const struct round *round)
{
    if (round->rate > subflow->rate)
        subflow->rate = round->rate;
    else if (round->limited)
        subflow->rate += (round->rate - subflow->rate) / 8;
    if (round->limited || round->mean_queue > subflow->usual_queue)
        subflow->usual_queue += (round->mean_queue - subflow->usual_queue) / 4;
    double packets = round->acked + round->lost;
    if (subflow->congestion.overflowed_at < round->started_at &&
        round->most_queue < 2 * subflow->congestion.target)
        subflow->usual_loss +=
            (round->lost - subflow->usual_loss * packets) / MAX(packets, LOSS_MEMORY);
}
