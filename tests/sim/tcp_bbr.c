/* BBR, version 1 (draft-cardwell-iccrg-bbr-congestion-control-00), with Linux's allowance for acks
 * that come in bursts. */
#include "tcp.h"

static const double startup_gain = 2.885;
static const double cycle_gains[] = {1.25, 0.75, 1, 1, 1, 1, 1, 1};

enum { MIN_WINDOW = 4, FLAT_ROUNDS = 3, MIN_RTT_SECONDS = 10, PROBE_RTT_MS = 200 };

static double most_of(const double rounds[BBR_BANDWIDTH_ROUNDS])
{
    double most = 0;
    for (size_t i = 0; i < BBR_BANDWIDTH_ROUNDS; i++)
        most = MAX(most, rounds[i]);
    return most;
}

static bool pipe_is_full(const struct bbr *bbr)
{
    return bbr->flat_rounds >= FLAT_ROUNDS;
}

/* A multiple of the bandwidth-delay product, and room for three bursts. */
static double target_window(const struct bbr *bbr, double gain)
{
    double rate = most_of(bbr->rates);
    return gain * rate * (double)bbr->min_rtt + 3 * MIN(MAX(rate * MILLISECOND, 2), 44);
}

static void update_model(struct tcp_sender *sender, const struct tcp_sample *sample, usec_t now)
{
    struct bbr *bbr = &sender->bbr;
    bbr->round += sample->starts_round;
    size_t slot = (size_t)(bbr->round % BBR_BANDWIDTH_ROUNDS);
    if (sample->starts_round)
        bbr->rates[slot] = bbr->extra_acked[slot] = 0;
    bbr->rates[slot] = MAX(bbr->rates[slot], sample->rate);

    double rate = most_of(bbr->rates), expected = rate * (double)(now - bbr->ack_epoch_at);
    if (bbr->ack_epoch_delivered <= expected) {
        bbr->ack_epoch_at = now;
        bbr->ack_epoch_delivered = expected = 0;
    }
    bbr->ack_epoch_delivered += (double)sample->delivered;
    double extra = MIN(bbr->ack_epoch_delivered - expected, sender->cwnd);
    bbr->extra_acked[slot] = MAX(bbr->extra_acked[slot], extra);

    if (sample->starts_round && !pipe_is_full(bbr)) {
        bbr->flat_rounds = rate >= 1.25 * bbr->full_rate ? 0 : bbr->flat_rounds + 1;
        bbr->full_rate = bbr->flat_rounds == 0 ? rate : bbr->full_rate;
    }
}

static void enter_probe_bw(struct bbr *bbr, usec_t now)
{
    bbr->mode = BBR_PROBE_BW;
    bbr->phase = (unsigned)((2 + now % 7) % COUNT_OF(cycle_gains)); /* any but the draining one */
    bbr->phase_at = now;
}

static bool phase_is_over(const struct bbr *bbr, const struct tcp_sample *sample, usec_t now)
{
    double gain = cycle_gains[bbr->phase], in_flight = (double)sample->prior_in_flight;
    bool elapsed = now - bbr->phase_at > bbr->min_rtt;
    if (gain > 1)
        return elapsed && (sample->lost > 0 || in_flight >= target_window(bbr, gain));
    return elapsed || (gain < 1 && in_flight <= target_window(bbr, 1));
}

static void update_mode(struct tcp_sender *sender, const struct tcp_sample *sample, usec_t now)
{
    struct bbr *bbr = &sender->bbr;
    if (bbr->mode == BBR_PROBE_BW && phase_is_over(bbr, sample, now)) {
        bbr->phase = (bbr->phase + 1) % COUNT_OF(cycle_gains);
        bbr->phase_at = now;
    }
    if (bbr->mode == BBR_STARTUP && pipe_is_full(bbr))
        bbr->mode = BBR_DRAIN;
    if (bbr->mode == BBR_DRAIN && (double)sender->in_flight <= target_window(bbr, 1))
        enter_probe_bw(bbr, now);
}

static void save_cwnd(struct tcp_sender *sender)
{
    struct bbr *bbr = &sender->bbr;
    bool lowered = sender->state != TCP_OPEN || bbr->mode == BBR_PROBE_RTT;
    bbr->saved_cwnd = lowered ? MAX(bbr->saved_cwnd, sender->cwnd) : sender->cwnd;
}

static void update_min_rtt(struct tcp_sender *sender, const struct tcp_sample *sample, usec_t now)
{
    struct bbr *bbr = &sender->bbr;
    bool expired = bbr->min_rtt > 0 && now - bbr->min_rtt_at > MIN_RTT_SECONDS * SECOND;
    if (sample->rtt > 0 && (bbr->min_rtt == 0 || sample->rtt < bbr->min_rtt || expired)) {
        bbr->min_rtt = sample->rtt;
        bbr->min_rtt_at = now;
    }
    if (expired && bbr->mode != BBR_PROBE_RTT) {
        save_cwnd(sender);
        bbr->mode = BBR_PROBE_RTT;
        bbr->probe_rtt_until = NEVER;
    }
    if (bbr->mode != BBR_PROBE_RTT)
        return;
    if (bbr->probe_rtt_until == NEVER && sender->in_flight <= MIN_WINDOW)
        bbr->probe_rtt_until = now + later(PROBE_RTT_MS * MILLISECOND, bbr->min_rtt);
    if (now < bbr->probe_rtt_until)
        return;
    bbr->min_rtt_at = now;
    sender->cwnd = MAX(sender->cwnd, bbr->saved_cwnd);
    bbr->mode = BBR_STARTUP;
    if (pipe_is_full(bbr))
        enter_probe_bw(bbr, now);
}

static void set_pacing_rate(struct tcp_sender *sender)
{
    const struct bbr *bbr = &sender->bbr;
    const double gains[] = {[BBR_STARTUP] = startup_gain,
                            [BBR_DRAIN] = 1 / startup_gain,
                            [BBR_PROBE_BW] = cycle_gains[bbr->phase],
                            [BBR_PROBE_RTT] = 1};
    double rate = 0.99 * gains[bbr->mode] * most_of(bbr->rates);
    if (sender->pacing_rate == 0 && bbr->min_rtt > 0)
        sender->pacing_rate = startup_gain * INITIAL_WINDOW / (double)bbr->min_rtt;
    if (rate > (pipe_is_full(bbr) ? 0 : sender->pacing_rate))
        sender->pacing_rate = rate;
}

static void set_cwnd(struct tcp_sender *sender, const struct tcp_sample *sample)
{
    struct bbr *bbr = &sender->bbr;
    double delivered = (double)sample->delivered, conserved = (double)sender->in_flight + delivered;
    double cwnd = MAX(sender->cwnd - (double)sample->lost, 1);
    if (sender->state == TCP_RECOVERY && !bbr->recovering) {
        bbr->conserve_until = sender->delivered + sender->in_flight;
        cwnd = MAX(conserved, (double)sender->in_flight + 1);
    } else if (sender->state == TCP_OPEN && bbr->recovering) {
        cwnd = MAX(cwnd, bbr->saved_cwnd);
    }
    bbr->recovering = sender->state != TCP_OPEN;

    double target = target_window(bbr, bbr->mode == BBR_PROBE_BW ? 2 : startup_gain);
    double extra = MIN(most_of(bbr->extra_acked), most_of(bbr->rates) * 100 * MILLISECOND);
    if (sender->state == TCP_RECOVERY && sender->delivered < bbr->conserve_until)
        cwnd = MAX(cwnd, conserved);
    else if (pipe_is_full(bbr))
        cwnd = MAX(MIN(cwnd + delivered, target + extra), MIN_WINDOW);
    else if (cwnd < target || sender->delivered < INITIAL_WINDOW)
        cwnd += delivered;
    sender->cwnd = bbr->mode == BBR_PROBE_RTT ? MIN(cwnd, MIN_WINDOW) : cwnd;
}

static void on_ack(struct tcp_sender *sender, const struct tcp_sample *sample, usec_t now)
{
    /* What is delivered while the window is held down says nothing about the link. */
    if (sample->delivered > 0 && sender->bbr.mode != BBR_PROBE_RTT)
        update_model(sender, sample, now);
    update_mode(sender, sample, now);
    update_min_rtt(sender, sample, now);
    set_pacing_rate(sender);
    set_cwnd(sender, sample);
}

static void on_congestion(struct tcp_sender *sender, bool timeout)
{
    save_cwnd(sender);
    sender->bbr.recovering |= timeout;
}

const struct tcp_congestion_control tcp_bbr = {on_ack, on_congestion};
