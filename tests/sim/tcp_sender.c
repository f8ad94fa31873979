/* A TCP sender's scoreboard and loss recovery, after Linux: RACK and tail loss probes (RFC 8985),
 * timeouts (RFC 6298), and undo by timestamps (RFC 3522) and by D-SACK (RFC 3708). */
#include "tcp.h"

#include <math.h>
#include <utlist.h>

enum { MIN_TIMEOUT_MS = 200, DUPLICATE_THRESHOLD = 3, REORDER_PERSISTENCE = 16 };

struct tcp_segment {
    struct tcp_segment *prev, *next;
    uint64_t number;
    uint64_t skip_to; /* once it is delivered: all before this one are too */
    enum { IN_FLIGHT, LOST, DELIVERED } state;
    bool retransmitted;
    /* As of its latest transmission */
    uint64_t transmission, delivered;
    usec_t sent_at, delivered_at, interval_sent_at;
};

/* What an ack has delivered so far. */
struct delivery {
    struct tcp_sample sample;
    const struct tcp_segment *latest;
    usec_t echo;
};

void tcp_sender_init(struct tcp_sender *sender, struct tcp_flow *flow, uint64_t window,
                     const struct tcp_congestion_control *control)
{
    *sender = (struct tcp_sender){.flow = flow,
                                  .control = control,
                                  .cwnd = INITIAL_WINDOW,
                                  .ssthresh = INFINITY,
                                  .window = window,
                                  .segments = calloc((size_t)window, sizeof *sender->segments),
                                  .rack.steps = 1,
                                  .min_rtt = NEVER,
                                  .timeout_at = NEVER,
                                  .probe_at = NEVER,
                                  .reorder_at = NEVER};
    if (!sender->segments)
        abort();
}

static struct tcp_segment *segment_at(const struct tcp_sender *sender, uint64_t number)
{
    return &sender->segments[number % sender->window];
}

/* Round trips and timers */

/* Linux lets the variance fall only once a round, and hardly counts a sudden drop in delay. */
static void measure_rtt(struct tcp_sender *sender, const struct tcp_sample *sample)
{
    const double least_variance = MIN_TIMEOUT_MS * MILLISECOND / 4.0;
    double rtt = (double)sample->rtt;
    sender->min_rtt = earlier(sender->min_rtt, sample->rtt);
    if (sender->smoothed_rtt == 0) {
        sender->smoothed_rtt = rtt;
        sender->deviation = rtt / 2;
    }
    double error = rtt - sender->smoothed_rtt, change = fabs(error) - sender->deviation;
    sender->smoothed_rtt += error / 8;
    sender->deviation += error < 0 && change > 0 ? change / 32 : change / 4;
    sender->round_deviation = MAX(sender->round_deviation, MAX(sender->deviation, least_variance));
    sender->variance = MAX(sender->variance, sender->round_deviation);
    if (sample->starts_round) {
        sender->variance -= (sender->variance - sender->round_deviation) / 4;
        sender->round_deviation = 0;
    }
}

static void restart_timeout(struct tcp_sender *sender, usec_t now)
{
    usec_t timeout = (usec_t)(sender->smoothed_rtt + 4 * sender->variance) ?: SECOND;
    sender->timeout_at = now + backoff(timeout, sender->backoffs, 2 * MINUTE);
}

static void restart_probe(struct tcp_sender *sender, usec_t now)
{
    usec_t slack = (sender->in_flight == 1 ? MIN_TIMEOUT_MS : 2) * MILLISECOND;
    usec_t wait = sender->smoothed_rtt > 0 ? (usec_t)(2 * sender->smoothed_rtt) + slack : SECOND;
    sender->probe_at = earlier(now + wait, sender->timeout_at);
}

/* The scoreboard */

static void unlist(struct tcp_sender *sender, struct tcp_segment *segment)
{
    struct tcp_segment **list = segment->state == IN_FLIGHT ? &sender->flight : &sender->lost;
    DL_DELETE(*list, segment);
    sender->in_flight -= segment->state == IN_FLIGHT;
}

/* The list stays nearly in order: only a lost retransmission is lower than those before it. */
static void mark_lost(struct tcp_sender *sender, struct tcp_segment *segment)
{
    unlist(sender, segment);
    segment->state = LOST;
    if (sender->lost && segment->number < sender->lost->number)
        DL_PREPEND(sender->lost, segment);
    else
        DL_APPEND(sender->lost, segment);
}

static void mark_delivered(struct tcp_sender *sender, struct tcp_segment *segment,
                           struct delivery *delivery, usec_t now)
{
    unlist(sender, segment);
    segment->state = DELIVERED;
    segment->skip_to = segment->number + 1;
    sender->sacked++;
    sender->delivered++;
    delivery->sample.delivered++;
    if (!delivery->latest || segment->transmission > delivery->latest->transmission)
        delivery->latest = segment;

    usec_t rtt = later(now - segment->sent_at, 1);
    if (!segment->retransmitted) {
        delivery->sample.rtt = earlier(delivery->sample.rtt ?: NEVER, rtt);
        sender->rack.reordering_seen |= segment->number < sender->highest_delivered;
    }
    /* An answer that is too quick for the retransmission, or echoes an earlier time, is the
     * original's. Only the answer to the first hole has its own echo. */
    bool to_original = segment->retransmitted &&
                       (rtt < sender->min_rtt ||
                        (segment->number == sender->unacked && delivery->echo < segment->sent_at));
    if (!to_original && segment->transmission > sender->rack.transmission) {
        sender->rack.transmission = segment->transmission;
        sender->rack.rtt = rtt;
    }
}

/* Each ack repeats its blocks, so what is known is skipped, by paths that shorten with use. */
static void deliver_range(struct tcp_sender *sender, struct tcp_range range,
                          struct delivery *delivery, usec_t now)
{
    uint64_t start = MAX(range.start, sender->unacked), number = start;
    while (number < range.end) {
        struct tcp_segment *segment = segment_at(sender, number);
        if (segment->state != DELIVERED)
            mark_delivered(sender, segment, delivery, now);
        number = segment->skip_to;
        segment->skip_to = MAX(number, range.end);
    }
}

/* Losses, and taking them back */

static void begin_recovery(struct tcp_sender *sender, bool timeout)
{
    if (sender->state == TCP_OPEN) {
        sender->prior_cwnd = sender->cwnd;
        sender->prior_ssthresh = MAX(sender->ssthresh, 0.75 * sender->cwnd);
        sender->may_undo = true;
        sender->first_retransmitted_at = NEVER;
        sender->undo_retransmissions = 0;
    }
    sender->control->on_congestion(sender, timeout);
    sender->state = timeout ? TCP_LOSS : TCP_RECOVERY;
    sender->recovery_end = sender->next;
}

static void undo(struct tcp_sender *sender)
{
    for (struct tcp_segment *segment = sender->lost; segment; segment = segment->next) {
        segment->state = IN_FLIGHT;
        sender->in_flight++;
    }
    DL_CONCAT(sender->lost, sender->flight);
    sender->flight = sender->lost;
    sender->lost = NULL;
    sender->cwnd = MAX(sender->cwnd, sender->prior_cwnd);
    sender->ssthresh = MAX(sender->ssthresh, sender->prior_ssthresh);
    sender->state = TCP_OPEN;
    sender->may_undo = false;
    sender->counts.undos++;
}

static usec_t reordering_window(const struct tcp_sender *sender)
{
    if (!sender->rack.reordering_seen &&
        (sender->state != TCP_OPEN || sender->sacked >= DUPLICATE_THRESHOLD))
        return 0;
    return earlier(sender->min_rtt / 4 * sender->rack.steps, (usec_t)sender->smoothed_rtt);
}

static usec_t lost_at(const struct tcp_sender *sender, const struct tcp_segment *segment)
{
    return segment->sent_at + sender->rack.rtt + reordering_window(sender);
}

/* RACK: a segment is lost some time after one that was sent later has been delivered. */
static uint64_t detect_losses(struct tcp_sender *sender, usec_t now)
{
    uint64_t count = 0;
    sender->reorder_at = NEVER;
    for (; sender->flight && sender->flight->transmission < sender->rack.transmission; count++) {
        if (lost_at(sender, sender->flight) > now) {
            sender->reorder_at = lost_at(sender, sender->flight);
            break;
        }
        mark_lost(sender, sender->flight);
    }
    if (sender->lost && sender->state == TCP_OPEN) {
        begin_recovery(sender, false);
        sender->counts.recoveries++;
    }
    return count;
}

static void time_out(struct tcp_sender *sender, usec_t now)
{
    for (uint64_t number = sender->unacked; number < sender->next; number++) {
        struct tcp_segment *segment = segment_at(sender, number);
        if (segment->state == LOST ||
            (segment->state == IN_FLIGHT &&
             (number == sender->unacked || lost_at(sender, segment) <= now)))
            mark_lost(sender, segment);
    }
    begin_recovery(sender, true);
    sender->cwnd = (double)sender->in_flight + 1;
    sender->backoffs++;
    sender->counts.timeouts++;
    restart_timeout(sender, now);
}

static bool has_dsack(const struct tcp_ack *ack)
{
    const struct tcp_range *blocks = ack->blocks;
    return ack->block_count > 0 && (blocks[0].start < ack->next ||
                                    (ack->block_count > 1 && blocks[0].start >= blocks[1].start &&
                                     blocks[0].end <= blocks[1].end));
}

static void take_dsack(struct tcp_sender *sender)
{
    sender->rack.reordering_seen = true;
    if (sender->delivered >= sender->rack.stepped_until) {
        sender->rack.stepped_until = sender->delivered + sender->in_flight;
        sender->rack.steps++;
        sender->rack.persistence = REORDER_PERSISTENCE;
    }
    if (sender->may_undo && sender->undo_retransmissions > 0 && --sender->undo_retransmissions == 0)
        undo(sender);
}

static void take_progress(struct tcp_sender *sender, const struct tcp_ack *ack, usec_t now)
{
    sender->sacked -= ack->next - sender->unacked;
    sender->unacked = ack->next;
    if (sender->state != TCP_OPEN && sender->may_undo && ack->echo < sender->first_retransmitted_at)
        undo(sender);
    if (sender->state != TCP_OPEN && sender->unacked >= sender->recovery_end) {
        if (sender->state == TCP_RECOVERY && sender->ssthresh < INFINITY)
            sender->cwnd = sender->ssthresh;
        sender->state = TCP_OPEN;
        if (sender->rack.persistence == 0 || --sender->rack.persistence == 0)
            sender->rack.steps = 1;
    }
    sender->backoffs = 0;
    restart_timeout(sender, now);
    restart_probe(sender, now);
}

/* draft-cheng-iccrg-delivery-rate-estimation */
static void sample_rate(struct tcp_sender *sender, struct delivery *delivery, usec_t now)
{
    const struct tcp_segment *latest = delivery->latest;
    usec_t interval = later(latest->sent_at - latest->interval_sent_at, now - latest->delivered_at);
    if (interval >= sender->min_rtt)
        delivery->sample.rate = (double)(sender->delivered - latest->delivered) / (double)interval;
    delivery->sample.starts_round = latest->delivered >= sender->round_end;
    if (delivery->sample.starts_round)
        sender->round_end = sender->delivered;
    sender->delivered_at = now;
    sender->interval_sent_at = latest->sent_at;
}

void tcp_sender_take(struct tcp_sender *sender, const struct tcp_ack *ack, usec_t now)
{
    struct delivery delivery = {.sample.prior_in_flight = sender->in_flight, .echo = ack->echo};
    deliver_range(sender, (struct tcp_range){0, ack->next}, &delivery, now);
    uint64_t highest = ack->next;
    for (size_t i = 0; i < ack->block_count; i++) {
        deliver_range(sender, ack->blocks[i], &delivery, now);
        highest = MAX(highest, ack->blocks[i].end);
    }
    sender->highest_delivered = MAX(sender->highest_delivered, highest);
    if (delivery.latest)
        sample_rate(sender, &delivery, now);
    if (delivery.sample.rtt == 0 && delivery.latest && ack->next > sender->unacked)
        delivery.sample.rtt = now - ack->echo;
    if (delivery.sample.rtt > 0)
        measure_rtt(sender, &delivery.sample);
    if (has_dsack(ack))
        take_dsack(sender);
    if (ack->next > sender->unacked)
        take_progress(sender, ack, now);
    delivery.sample.lost = detect_losses(sender, now);
    sender->control->on_ack(sender, &delivery.sample, now);
}

/* Sending */

static void transmit(struct tcp_sender *sender, struct tcp_segment *segment, usec_t now)
{
    if (sender->in_flight == 0 && sender->sacked == 0 && !segment->retransmitted)
        sender->delivered_at = sender->interval_sent_at = now;
    segment->state = IN_FLIGHT;
    segment->transmission = ++sender->transmissions;
    segment->sent_at = now;
    segment->delivered = sender->delivered;
    segment->delivered_at = sender->delivered_at;
    segment->interval_sent_at = sender->interval_sent_at;
    DL_APPEND(sender->flight, segment);
    sender->in_flight++;
    if (segment->number == sender->unacked)
        restart_timeout(sender, now);
    tcp_send_segment(sender->flow, segment->number);
}

static void retransmit(struct tcp_sender *sender, struct tcp_segment *segment, usec_t now)
{
    unlist(sender, segment);
    segment->retransmitted = true;
    sender->first_retransmitted_at = earlier(sender->first_retransmitted_at, now);
    sender->undo_retransmissions++;
    sender->counts.retransmissions++;
    transmit(sender, segment, now);
}

static bool peer_has_room(const struct tcp_sender *sender)
{
    return sender->next - sender->unacked < sender->window;
}

static void send_new(struct tcp_sender *sender, usec_t now)
{
    struct tcp_segment *segment = segment_at(sender, sender->next);
    *segment = (struct tcp_segment){.number = sender->next++};
    transmit(sender, segment, now);
    restart_probe(sender, now);
}

static void send_probe(struct tcp_sender *sender, usec_t now)
{
    if (peer_has_room(sender))
        send_new(sender, now);
    else
        retransmit(sender, segment_at(sender, sender->next - 1), now);
    sender->probe_at = NEVER;
    restart_timeout(sender, now);
}

/* Returns when pacing lets more go, if that is what stopped it. Linux paces in bursts of a
 * millisecond. */
static usec_t send_allowed(struct tcp_sender *sender, usec_t now)
{
    usec_t burst = between(2, (usec_t)(sender->pacing_rate * MILLISECOND), 44);
    bool paced = sender->paced_until > (double)now;
    for (unsigned sent = 0; sender->lost || peer_has_room(sender); sent++) {
        if ((double)sender->in_flight + 1 > sender->cwnd) {
            sender->cwnd_limited_until = sender->next;
            break;
        }
        if (sender->pacing_rate > 0 && (paced || sent >= burst))
            return (usec_t)sender->paced_until + 1;
        if (sender->lost)
            retransmit(sender, sender->lost, now);
        else
            send_new(sender, now);
        if (sender->pacing_rate > 0)
            sender->paced_until = MAX(sender->paced_until, (double)now) + 1 / sender->pacing_rate;
    }
    return NEVER;
}

usec_t tcp_sender_advance(struct tcp_sender *sender, usec_t now)
{
    if (sender->reorder_at <= now) {
        struct tcp_sample sample = {.prior_in_flight = sender->in_flight};
        sample.lost = detect_losses(sender, now);
        sender->control->on_ack(sender, &sample, now);
    }
    if (sender->unacked == sender->next)
        sender->timeout_at = sender->probe_at = NEVER;
    if (sender->state != TCP_OPEN || sender->sacked > 0)
        sender->probe_at = NEVER;
    if (sender->probe_at <= now)
        send_probe(sender, now);
    else if (sender->timeout_at <= now)
        time_out(sender, now);
    usec_t paced_at = send_allowed(sender, now);
    return earlier(earlier(paced_at, sender->reorder_at),
                   earlier(sender->probe_at, sender->timeout_at));
}
