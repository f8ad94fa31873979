/* Keeps the accounts of sent and arrived data. */
#include "dtlsvpn/path/delivery.h"

#include "dtlsvpn/base/bytes.h"

enum {
    SENT_PER_REPORT = 16, /* an end that only sends reports too, so that loss can be measured */
    MOVED_PER_SAMPLE = 32,
    SPAN_PACKETS_MIN = 20,
    /* No sender that heeds loss gets so much through a bad link: this one overloads a good link. */
    OVERLOAD_PER_SECOND = 1000,
    BAD_SPANS = 2,
};

#define SENDER_REPORT_DELAY (250 * MILLISECOND)
#define STEADY_GAP_MAX      (2 * SECOND)
#define SPAN_MIN            SECOND
#define LOSS_LIFETIME       (10 * SECOND) /* of a measurement, once no more data flows */
#define BAD_LOSS            0.15

void delivery_init(struct delivery *delivery)
{
    *delivery = (struct delivery){
        .report_due = NEVER, .unconfirmed_since = NEVER, .arrival_gap = 2 * STEADY_GAP_MAX};
}

void delivery_sent(struct delivery *delivery, uint64_t mark, usec_t now)
{
    delivery->sent_end = mark + 1;
    delivery->sent_at = now;
    delivery->unconfirmed_since = earlier(delivery->unconfirmed_since, now);
    if (++delivery->sent - delivery->sent_when_reported >= SENT_PER_REPORT)
        delivery->report_due = earlier(delivery->report_due, now + SENDER_REPORT_DELAY);
}

void delivery_arrived(struct delivery *delivery, usec_t now)
{
    usec_t gap = earlier(now - delivery->arrived_at, 4 * STEADY_GAP_MAX);
    delivery->arrival_gap = (3 * delivery->arrival_gap + gap) / 4;
    delivery->arrived_at = now;
    delivery->arrived++;
    delivery->answers = 0;
    delivery->report_due = earlier(delivery->report_due, now + REPORT_DELAY);
}

void delivery_write_report(struct delivery *delivery, struct report *report)
{
    report->sent = delivery->sent;
    report->echo_sent = delivery->echo_sent;
    report->echo_arrived = delivery->echo_arrived;
    delivery->sent_when_reported = delivery->sent;
    delivery->report_due = NEVER;
}

/* A report travels behind the packets that it counts, so the two counts are of the same packets. */
static void measure(struct loss_meter *meter, uint32_t sent, uint32_t arrived, usec_t now)
{
    int32_t span_sent = (int32_t)(sent - meter->sent);
    int32_t span_arrived = (int32_t)(arrived - meter->arrived);
    if (now < meter->since + SPAN_MIN ||
        (meter->started && span_sent >= 0 && span_sent < SPAN_PACKETS_MIN))
        return;

    if (meter->started && span_sent > 0 && span_arrived >= 0) {
        meter->known = true;
        meter->loss = MAX(0.0, 1.0 - (double)span_arrived / span_sent);
        bool overload = (usec_t)span_arrived * SECOND / (now - meter->since) > OVERLOAD_PER_SECOND;
        if (meter->loss < BAD_LOSS || overload)
            meter->bad_spans = 0;
        else if (meter->bad_spans++ == 0)
            meter->bad_since = meter->since;
    }
    meter->started = true;
    meter->since = now;
    meter->sent = sent;
    meter->arrived = arrived;
}

bool delivery_read_report(struct delivery *delivery, const struct report *report, usec_t now)
{
    delivery->echo_sent = report->sent;
    delivery->echo_arrived = delivery->arrived;
    measure(&delivery->inbound, report->sent, delivery->arrived, now);
    measure(&delivery->outbound, report->echo_sent, report->echo_arrived, now);

    if (report->end <= delivery->confirmed_end)
        return false;
    delivery->confirmed_end = report->end;
    delivery->unconfirmed_since = report->end >= delivery->sent_end ? NEVER : now;
    return true;
}

void delivery_asked(struct delivery *delivery)
{
    delivery->moved_when_asked = delivery->sent + delivery->arrived;
}

void delivery_explained(struct delivery *delivery, usec_t asked_at, usec_t now)
{
    delivery->explained_up_to = asked_at;
    delivery->answers++;
    if (now - later(delivery->sent_at, delivery->arrived_at) > LOSS_LIFETIME)
        delivery_restart(delivery, now);
    if (delivery->unconfirmed_since <= asked_at)
        delivery->unconfirmed_since = delivery->sent_at > asked_at ? now : NEVER;
}

void delivery_restart(struct delivery *delivery, usec_t now)
{
    delivery->outbound = delivery->inbound = (struct loss_meter){.since = now};
}

usec_t delivery_suspect_at(const struct delivery *delivery, usec_t timeout)
{
    usec_t patience = REPORT_DELAY + timeout;
    usec_t at = NEVER;
    if (delivery->unconfirmed_since != NEVER)
        at = delivery->unconfirmed_since + patience;
    if (delivery->arrival_gap < STEADY_GAP_MAX && delivery->arrived_at >= delivery->explained_up_to)
        at = earlier(at, delivery->arrived_at + later(4 * delivery->arrival_gap, patience));
    return at;
}

bool delivery_wants_sample(const struct delivery *delivery)
{
    return delivery->sent + delivery->arrived - delivery->moved_when_asked >= MOVED_PER_SAMPLE;
}

double delivery_loss(const struct delivery *delivery, double otherwise)
{
    if (!delivery->outbound.known && !delivery->inbound.known)
        return otherwise;
    return MAX(delivery->outbound.loss, delivery->inbound.loss);
}

usec_t delivery_lossy_since(const struct delivery *delivery)
{
    const struct loss_meter *out = &delivery->outbound;
    const struct loss_meter *in = &delivery->inbound;
    return earlier(out->bad_spans >= BAD_SPANS ? out->bad_since : NEVER,
                   in->bad_spans >= BAD_SPANS ? in->bad_since : NEVER);
}
