/* Feeds a path's acks to its loss detection and congestion control, and paces its packets. */
#include "dtlsvpn/path/subflow.h"

#include "subflow_estimate.h"

#include "dtlsvpn/base/timers.h"

void subflow_init(struct subflow *subflow, struct path *path, bool toward_server, usec_t now)
{
    *subflow = (struct subflow){.path = path,
                                .flow = path->flow,
                                .toward_server = toward_server,
                                .rtt = path->rtt,
                                .round.started_at = now};
    congestion_init(&subflow->congestion, path->rtt.least);
    estimate_init(subflow);
}

static double pacing_rate(const struct subflow *subflow, usec_t now)
{
    double rate = congestion_pacing_rate(&subflow->congestion, now);
    double limit = loss_control_limit(&subflow->loss_control, now);
    return limit > 0 ? MIN(rate, limit) : rate;
}

/* A sparse flow is not held back by a stall of a second, nor by a delay that is not our doing. */
static double sparse_window(const struct subflow *subflow)
{
    enum { SECOND_OF_A_CALL = 16 * 1024 };
    const struct congestion *congestion = &subflow->congestion;
    usec_t delay = subflow->delay.least_rtt + congestion_foreign_delay(congestion);
    return 1.25 * congestion->window + SECOND_OF_A_CALL +
           (double)(SPARSE_BYTES_PER_SECOND * delay) / (double)SECOND;
}

usec_t subflow_ready_at(const struct subflow *subflow, enum urgency urgency, usec_t now)
{
    const struct congestion *congestion = &subflow->congestion;
    double in_flight = (double)subflow->flight.bytes;
    if (path_is_tcp(subflow->path) && subflow->path->room == 0)
        return NEVER;
    if (subflow->may_probe || (urgency == URGENCY_SPARSE && in_flight < sparse_window(subflow)))
        return now;
    bool drops = congestion_is_cautious(congestion, now) ||
                 loss_control_limit(&subflow->loss_control, now) > 0;
    if (urgency == URGENCY_COPY && !drops && in_flight < 0.875 * sparse_window(subflow))
        return now;
    if (in_flight >= congestion->window)
        return NEVER;
    bool paced = urgency == URGENCY_BACKLOG || drops;
    return later(congestion->drain.paused_until, paced ? (usec_t)subflow->paced_until : now);
}

void subflow_sent(struct subflow *subflow, struct kept_packet *packet, usec_t now)
{
    if (subflow->flight.bytes == 0)
        subflow->timer_from = now;
    if (subflow->flight.bytes == 0 && subflow->probes == 0)
        subflow->progress_at = now;
    estimate_sent(subflow, packet, now);
    in_flight_add(&subflow->flight, packet, now);
    subflow->may_probe = false;
    subflow->path->data_sent_at = now;
    /* Packets that were not paced leave no debt that would stop those behind them for long. */
    double from = MAX(subflow->paced_until, (double)(now - PACING_BURST));
    double duration = packet->wire_size * (double)SECOND / pacing_rate(subflow, now);
    subflow->paced_until = MIN(from, (double)(now + PACING_DEBT_MAX)) + duration;
}

static void take_sample(struct subflow *subflow, const struct kept_packet *packet, uint32_t arrival,
                        uint32_t held, usec_t now)
{
    usec_t elapsed = now - packet->sent_at;
    if (held > elapsed)
        return;
    usec_t rtt = later(elapsed - held, RTT_SAMPLE_MIN);
    usec_t queue = queue_delay_sample(&subflow->delay, packet->sent_at, arrival, rtt);
    estimate_sample(subflow, queue, rtt, now);
    if (subflow->path)
        subflow->path->late_ack_at =
            rtt - subflow->delay.least_rtt - queue > REPORT_DELAY_MAX ? now : 0;
    if (subflow->rtt.smoothed == 0)
        rtt_add_sample(&subflow->rtt, rtt);
    if (subflow->congestion.mode == CONGESTION_STARTUP)
        subflow->congestion.rtt = (double)subflow->delay.least_rtt;
    if (congestion_sample(&subflow->congestion, packet->sent_at, queue))
        round_add_sample(&subflow->round, queue, rtt, packet->in_flight);
}

static void end_round(struct subflow *subflow, uint32_t arrival, usec_t now)
{
    struct round *round = &subflow->round;
    struct congestion *congestion = &subflow->congestion;
    int32_t span = (int32_t)(arrival - subflow->round_arrival);
    usec_t duration = subflow->round_arrival != 0 && span > (int32_t)ROUND_MIN / 2
                          ? (usec_t)span
                          : now - round->started_at;
    round->rate = (double)round->acked_bytes * (double)SECOND / (double)duration;

    bool queue_is_empty = congestion_queue_is_empty(congestion, round);
    estimate_end_round(subflow, round);
    bool overflowed = loss_control_end_round(&subflow->loss_control, round, queue_is_empty, now);
    congestion_end_round(congestion, round, overflowed, now);

    if (round->lost > 0)
        in_flight_age_reordering(&subflow->flight);
    rtt_add_sample(&subflow->rtt, (usec_t)round->rtt);
    if (subflow->path && !round->detoured)
        rtt_add_sample(&subflow->path->rtt, (usec_t)round->rtt);
    if (subflow->path)
        subflow->path->queue = round->queue;
    *round = (struct round){.started_at = now};
    subflow->round_arrival = arrival;
}

static void measure_peak_rate(struct subflow *subflow, size_t bytes, uint32_t arrival)
{
    uint32_t span = arrival - subflow->burst.arrival;
    subflow->burst.bytes += bytes;
    if (span < later(subflow->delay.least_rtt, ROUND_MIN) / 4)
        return;
    double rate = (double)subflow->burst.bytes * (double)SECOND / span;
    subflow->round.peak_rate = MAX(subflow->round.peak_rate, rate);
    subflow->burst.arrival = arrival;
    subflow->burst.bytes = 0;
}

static void measure_rate(struct subflow *subflow, unsigned packets, size_t bytes, uint32_t arrival,
                         bool backlogged, usec_t now)
{
    const struct congestion *congestion = &subflow->congestion;
    bool link_is_full = subflow_is_settled(subflow, now) ||
                        congestion->queue > congestion->foreign_delay + congestion->target / 2;
    /* When a link slows down suddenly, its buffer can take all that the flows inside will send. */
    bool overwhelmed = subflow->latest_queue > congestion_foreign_delay(congestion) + FADE_QUEUE;
    if ((backlogged && link_is_full) || overwhelmed)
        subflow->meter.saturated_bytes += bytes;
    struct rate_report report;
    if (!rate_meter_acked(&subflow->meter, packets, bytes, arrival, &report, now) || !subflow->path)
        return;
    quality_update(&subflow->path->quality[PATH_OUTBOUND], &report, now);
    subflow->report_is_due = report.saturated || report.loss > 0 || subflow->report.saturated ||
                             subflow->report.loss > 0;
    subflow->report = report;
}

void subflow_ack(struct subflow *subflow, const struct ack *ack, bool backlogged,
                 struct packet_list *acked, usec_t now)
{
    in_flight_ack(&subflow->flight, ack, acked, now);
    if (!acked->first)
        return;
    unsigned packets = 0;
    size_t bytes = 0;
    for (const struct kept_packet *packet = acked->first; packet; packet = packet->next) {
        packets++;
        bytes += packet->wire_size;
        if (packet->sequence == ack->largest)
            take_sample(subflow, packet, ack->largest_arrival, ack->held, now);
        else if (packet->sequence == ack->largest - ack->first_distance)
            take_sample(subflow, packet, ack->first_arrival,
                        ack->held + ack->largest_arrival - ack->first_arrival, now);
    }

    struct round *round = &subflow->round;
    const struct kept_packet *latest = acked->last;
    estimate_acked(subflow, latest, now);
    /* What an outage has taken says nothing about the link's rate or its radio. */
    if (subflow->probes >= PROBES_OF_OUTAGE)
        subflow->outage_serial = latest->serial;
    subflow->probes = 0;
    subflow->timer_from = subflow->progress_at = now;
    round->acked += packets;
    round->acked_bytes += bytes;
    if (!(subflow->loss_control.heavy_verdicts & 1))
        congestion_acked(&subflow->congestion, bytes, latest->in_flight,
                         round->limited || subflow->congestion.was_limited);
    measure_peak_rate(subflow, bytes, ack->largest_arrival);
    measure_rate(subflow, packets, bytes, ack->largest_arrival, backlogged, now);

    usec_t from = later(round->started_at, subflow->congestion.drain.paused_until);
    if (round->samples > 0 && latest->sent_at >= from && now >= from + ROUND_MIN &&
        (subflow->congestion.drain.paused_until == 0 || latest->sent_at >= from + DRAIN_SAMPLING))
        end_round(subflow, ack->largest_arrival, now);
}

static void count_loss(struct subflow *subflow, struct kept_packet *packet, usec_t now)
{
    if (packet->serial <= subflow->outage_serial)
        return;
    if (subflow->path && path_lost(subflow->path, packet, now)) {
        packet->goes_alone = true;
        return;
    }
    subflow->lost_at = now;
    subflow->round.lost++;
    subflow->meter.lost++;
    packet->losses++;
}

/* RFC 9002, 6.2: with no later packet to show a loss, one is sent again to ask. */
static usec_t probe_at(const struct subflow *subflow)
{
    if (subflow->flight.bytes == 0)
        return NEVER;
    const struct rtt *by_heartbeats = subflow->path ? &subflow->path->rtt : &subflow->rtt;
    usec_t timeout = later(rtt_timeout(&subflow->rtt), rtt_timeout(by_heartbeats)) + ACK_DELAY;
    if (subflow->flow.transport == TRANSPORT_TCP)
        timeout += TCP_REPAIR_TIME;
    return subflow->timer_from +
           backoff(timeout, subflow->probes, later(timeout, PROBE_INTERVAL_MAX));
}

void subflow_advance(struct subflow *subflow, struct packet_list *lost, usec_t now)
{
    uint32_t clock_offset = subflow->toward_server ? subflow->delay.least_delay : 0;
    congestion_advance(&subflow->congestion, (uint32_t)now + clock_offset, now);
    for (struct kept_packet *packet; (packet = in_flight_take_lost(&subflow->flight, now));) {
        count_loss(subflow, packet, now);
        packet_list_append(lost, packet);
    }
    while (subflow->flight.packets.first &&
           now - subflow->flight.packets.first->queued_at > PACKET_LIFETIME)
        packet_list_append(lost, in_flight_take_oldest(&subflow->flight));
    if (now >= probe_at(subflow)) {
        if (subflow->flight.needed)
            packet_list_append(lost, in_flight_take_probe(&subflow->flight));
        subflow->may_probe = true;
        subflow->probes++;
        subflow->timer_from = now;
    }
}

usec_t subflow_deadline(const struct subflow *subflow)
{
    return earlier(in_flight_loss_at(&subflow->flight), probe_at(subflow));
}

bool subflow_is_settled(const struct subflow *subflow, usec_t now)
{
    const struct loss_control *control = &subflow->loss_control;
    if (subflow->path && subflow->path->blocked_at > 0 &&
        now - subflow->path->blocked_at < FULL_GAP_MAX)
        return true;
    if (loss_control_limit(control, now) > 0)
        return control->cut == CUT_JUDGED;
    return congestion_is_settled(&subflow->congestion);
}
