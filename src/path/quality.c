/* Measures a path's rate and loss, and says when either is too bad. */
#include "dtlsvpn/path/quality.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/timers.h"

#define MBIT_S 125000.0

/* Any link has faded below the first rate, and none above the second. Between them, one has if it
 * is down to this share of its peak. */
#define FADED_RATE     (1 * MBIT_S)
#define FADED_RATE_MAX (4 * MBIT_S)
#define FADED_SHARE    0.1

#define BAD_LOSS 0.15

void quality_set_capacity(struct quality *quality, double capacity, usec_t now)
{
    quality->capacity = capacity;
    quality->measured_at = now;
}

bool quality_is_faded(const struct quality *quality)
{
    double least = MAX(FADED_RATE, MIN(FADED_SHARE * quality->peak, FADED_RATE_MAX));
    return quality->measured_at > 0 && quality->capacity < least;
}

/* The flows inside back off now and then, so a slow link is not saturated all the time. */
void quality_update(struct quality *quality, const struct rate_report *report, usec_t now)
{
    bool was_slow = quality->slow_since > 0 && now - quality->measured_at < RATE_LIFETIME;
    if (report->saturated)
        quality_set_capacity(quality, report->rate, now);
    else
        quality->capacity = MAX(quality->capacity, report->rate);
    quality->peak = MAX(quality->peak, report->rate);
    quality->loss = report->loss;

    if (!quality_is_faded(quality))
        quality->slow_since = 0;
    else if (!was_slow)
        quality->slow_since = report->saturated ? now : 0;
    usec_t lossy_since =
        earlier(quality_lossy_since(quality, now), now - LOSSY_INTERVALS * LOSS_INTERVAL_MIN);
    quality->lossy_since = report->lossy ? lossy_since : 0;
    quality->reported_at = now;
}

usec_t quality_slow_since(const struct quality *quality, usec_t now)
{
    bool lasts = quality->slow_since > 0 && quality->slow_since + FADE_TIME <= quality->measured_at;
    return lasts && now - quality->measured_at < RATE_LIFETIME ? quality->slow_since : NEVER;
}

usec_t quality_lossy_since(const struct quality *quality, usec_t now)
{
    return quality->lossy_since > 0 && now - quality->reported_at < LOSS_LIFETIME
               ? quality->lossy_since
               : NEVER;
}

static void measure_loss(struct rate_meter *meter, usec_t now)
{
    unsigned packets = meter->acked + meter->lost;
    if (now - meter->loss_since < LOSS_INTERVAL_MIN || packets < LOSS_INTERVAL_PACKETS_MIN)
        return;
    meter->loss = (double)meter->lost / packets;
    meter->bad_intervals = meter->loss >= BAD_LOSS ? meter->bad_intervals + 1 : 0;
    meter->loss_since = now;
    meter->acked = meter->lost = 0;
}

bool rate_meter_acked(struct rate_meter *meter, unsigned packets, size_t bytes, uint32_t arrival,
                      struct rate_report *report, usec_t now)
{
    meter->acked += packets;
    /* Arrival times give the link's rate even if the acks come in bunches. */
    int32_t span = (int32_t)(arrival - meter->since_arrival);
    if (meter->since == 0 || span < -(int32_t)SECOND) { /* or the peer has another clock now */
        meter->bytes = meter->saturated_bytes = 0;
        meter->since = meter->loss_since = now;
        meter->since_arrival = arrival;
        return false;
    }
    meter->bytes += bytes;
    measure_loss(meter, now);
    if (now - meter->since < RATE_INTERVAL || span < (int32_t)RATE_INTERVAL / 2)
        return false;
    *report = (struct rate_report){.rate = (double)meter->bytes * (double)SECOND / span,
                                   .loss = meter->loss,
                                   .saturated = 2 * meter->saturated_bytes > meter->bytes,
                                   .lossy = meter->bad_intervals >= LOSSY_INTERVALS};
    meter->since = now;
    meter->since_arrival = arrival;
    meter->bytes = meter->saturated_bytes = 0;
    return true;
}
