/* CUBIC (RFC 9438) with Linux's HyStart, and proportional rate reduction (RFC 6937). */
#include "tcp.h"

#include <math.h>

static const double beta = 0.7, scale = 0.4;

enum { HYSTART_LOW_WINDOW = 16, HYSTART_SAMPLES = 8, HYSTART_ACK_GAP_MS = 2 };

/* Slow start ends when a train of acks lasts half a round trip, or when the round trip grows. */
static void hystart(struct tcp_sender *sender, const struct tcp_sample *sample, usec_t now)
{
    struct cubic *cubic = &sender->cubic;
    if (sample->starts_round) {
        cubic->round_at = cubic->train_at = now;
        cubic->round_rtt = NEVER;
        cubic->samples = 0;
    }
    if (sender->cwnd < HYSTART_LOW_WINDOW || sample->rtt == 0)
        return;
    if (now - cubic->train_at <= HYSTART_ACK_GAP_MS * MILLISECOND) {
        cubic->train_at = now;
        if (now - cubic->round_at > (sender->min_rtt + MILLISECOND) / 2)
            sender->ssthresh = sender->cwnd;
    }
    cubic->round_rtt = earlier(cubic->round_rtt, sample->rtt);
    usec_t rise = between(4 * MILLISECOND, sender->min_rtt / 8, 16 * MILLISECOND);
    if (++cubic->samples > HYSTART_SAMPLES && cubic->round_rtt > sender->min_rtt + rise)
        sender->ssthresh = sender->cwnd;
}

static void avoid_congestion(struct tcp_sender *sender, double delivered, usec_t now)
{
    struct cubic *cubic = &sender->cubic;
    double cwnd = sender->cwnd;
    if (cubic->epoch_at == 0) {
        cubic->epoch_at = now;
        cubic->reno_cwnd = cwnd;
        cubic->origin = MAX(cubic->last_max, cwnd);
        cubic->k_seconds = cbrt((cubic->origin - cwnd) / scale);
    }
    double t = milliseconds(now - cubic->epoch_at + sender->min_rtt) / 1000 - cubic->k_seconds;
    cubic->reno_cwnd += 3 * (1 - beta) / (1 + beta) * delivered / cwnd;
    double target = MAX(cubic->origin + scale * t * t * t, cubic->reno_cwnd);
    double least = cubic->last_max == 0 ? 0.05 : 0.01 / cwnd; /* for each segment delivered */
    sender->cwnd += delivered * MIN(MAX((target - cwnd) / cwnd, least), 0.5);
}

static void reduce(struct tcp_sender *sender, const struct tcp_sample *sample)
{
    struct cubic *cubic = &sender->cubic;
    cubic->prr_delivered += sample->delivered;
    double in_flight = (double)sender->in_flight, delivered = (double)cubic->prr_delivered;
    double sent = (double)(sender->transmissions - cubic->prr_sent_before), allowed;
    if (in_flight > sender->ssthresh)
        allowed = ceil(delivered * sender->ssthresh / sender->prior_cwnd) - sent;
    else
        allowed =
            MIN(sender->ssthresh - in_flight, MAX(delivered - sent, (double)sample->delivered));
    sender->cwnd = in_flight + MAX(allowed, sent == 0 ? 1 : 0);
}

static void on_ack(struct tcp_sender *sender, const struct tcp_sample *sample, usec_t now)
{
    double delivered = (double)sample->delivered;
    if (sender->state == TCP_RECOVERY) {
        reduce(sender, sample);
        return;
    }
    if (sender->cwnd < sender->ssthresh)
        hystart(sender, sample, now);
    if (sender->unacked > sender->cwnd_limited_until)
        return;
    double slow_start = MIN(delivered, MAX(sender->ssthresh - sender->cwnd, 0));
    sender->cwnd += slow_start;
    if (delivered > slow_start)
        avoid_congestion(sender, delivered - slow_start, now);
}

static void on_congestion(struct tcp_sender *sender, bool timeout)
{
    struct cubic *cubic = &sender->cubic;
    double cwnd = floor(sender->cwnd);
    if (sender->state == TCP_OPEN || (sender->state == TCP_LOSS && sender->backoffs == 0))
        sender->ssthresh = MAX(floor(beta * cwnd), 2);
    double last_max = cwnd < cubic->last_max ? cwnd * (1 + beta) / 2 : cwnd;
    *cubic = (struct cubic){.last_max = timeout ? 0 : last_max,
                            .prr_sent_before = sender->transmissions};
}

const struct tcp_congestion_control tcp_cubic = {on_ack, on_congestion};
