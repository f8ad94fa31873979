/* Counts sent and arrived data, and derives from the acks the loss rate and when to suspect a
 * path. */
#include "dtlsvpn/path/acks.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/timers.h"

/* No sender that backs off on loss gets so many packets through a bad link. Loss at this rate means
 * that a good link is overloaded. */
enum { OVERLOAD_PER_SECOND = 1000 };

#define BAD_LOSS 0.15

void acks_init(struct acks *acks)
{
    *acks = (struct acks){
        .ack_due = NEVER, .unconfirmed_since = NEVER, .arrival_gap = 2 * STEADY_FLOW_GAP_MAX};
}

void acks_sent(struct acks *acks, uint64_t record_id, usec_t now)
{
    acks->sent_end = record_id + 1;
    acks->sent_at = now;
    acks->unconfirmed_since = earlier(acks->unconfirmed_since, now);
    if (++acks->sent - acks->sent_at_last_ack >= SENDER_ACK_PACKETS)
        acks->ack_due = earlier(acks->ack_due, now + SENDER_ACK_DELAY);
}

void acks_arrived(struct acks *acks, usec_t now)
{
    usec_t gap = earlier(now - acks->arrived_at, 4 * STEADY_FLOW_GAP_MAX);
    acks->arrival_gap = (3 * acks->arrival_gap + gap) / 4;
    acks->arrived_at = now;
    acks->arrived++;
    acks->answers = 0;
    acks->ack_due = earlier(acks->ack_due, now + ACK_DELAY);
}

void acks_write(struct acks *acks, struct ack *ack)
{
    ack->sent = acks->sent;
    ack->echo_sent = acks->echo_sent;
    ack->echo_arrived = acks->echo_arrived;
    acks->sent_at_last_ack = acks->sent;
    acks->ack_due = NEVER;
}

/* An ack travels behind the packets that it counts, so the two counts are of the same packets. */
static void measure(struct loss_meter *meter, uint32_t sent, uint32_t arrived, usec_t now)
{
    int32_t new_sent = (int32_t)(sent - meter->sent);
    int32_t new_arrived = (int32_t)(arrived - meter->arrived);
    if (now < meter->since + LOSS_INTERVAL_MIN ||
        (meter->started && new_sent >= 0 && new_sent < LOSS_INTERVAL_PACKETS_MIN))
        return;

    if (meter->started && new_sent > 0 && new_arrived >= 0) {
        meter->known = true;
        meter->loss = MAX(0.0, 1.0 - (double)new_arrived / new_sent);
        bool overload = (usec_t)new_arrived * SECOND / (now - meter->since) > OVERLOAD_PER_SECOND;
        if (meter->loss < BAD_LOSS || overload)
            meter->bad_intervals = 0;
        else if (meter->bad_intervals++ == 0)
            meter->bad_since = meter->since;
    }
    meter->started = true;
    meter->since = now;
    meter->sent = sent;
    meter->arrived = arrived;
}

bool acks_read(struct acks *acks, const struct ack *ack, usec_t now)
{
    acks->echo_sent = ack->sent;
    acks->echo_arrived = acks->arrived;
    measure(&acks->inbound, ack->sent, acks->arrived, now);
    measure(&acks->outbound, ack->echo_sent, ack->echo_arrived, now);

    if (ack->end <= acks->confirmed_end)
        return false;
    acks->confirmed_end = ack->end;
    acks->unconfirmed_since = ack->end >= acks->sent_end ? NEVER : now;
    return true;
}

void acks_heartbeat_sent(struct acks *acks)
{
    acks->packets_at_heartbeat = acks->sent + acks->arrived;
}

void acks_heartbeat_answered(struct acks *acks, usec_t requested_at, usec_t now)
{
    acks->alive_at = requested_at;
    acks->answers++;
    if (now - later(acks->sent_at, acks->arrived_at) > LOSS_LIFETIME)
        acks_restart(acks, now);
    if (acks->unconfirmed_since <= requested_at)
        acks->unconfirmed_since = acks->sent_at > requested_at ? now : NEVER;
}

void acks_restart(struct acks *acks, usec_t now)
{
    acks->outbound = acks->inbound = (struct loss_meter){.since = now};
}

usec_t acks_suspect_at(const struct acks *acks, usec_t timeout)
{
    usec_t max_wait = ACK_DELAY + timeout;
    usec_t at = NEVER;
    if (acks->unconfirmed_since != NEVER)
        at = acks->unconfirmed_since + max_wait;
    if (acks->arrival_gap < STEADY_FLOW_GAP_MAX && acks->arrived_at >= acks->alive_at)
        at = earlier(at, acks->arrived_at +
                             later(STEADY_FLOW_GAPS_MISSED * acks->arrival_gap, max_wait));
    return at;
}

bool acks_wants_sample(const struct acks *acks)
{
    return acks->sent + acks->arrived - acks->packets_at_heartbeat >= RTT_SAMPLE_PACKETS;
}

double acks_loss(const struct acks *acks, double otherwise)
{
    if (!acks->outbound.known && !acks->inbound.known)
        return otherwise;
    return MAX(acks->outbound.loss, acks->inbound.loss);
}

usec_t acks_lossy_since(const struct acks *acks)
{
    const struct loss_meter *out = &acks->outbound;
    const struct loss_meter *in = &acks->inbound;
    return earlier(out->bad_intervals >= LOSSY_INTERVALS ? out->bad_since : NEVER,
                   in->bad_intervals >= LOSSY_INTERVALS ? in->bad_since : NEVER);
}
