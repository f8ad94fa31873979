/* The fate of each packet that is offered to a link. */
#include "link_model.h"

#include "prng.h"

#include <stdlib.h>

struct link_departure {
    usec_t at;
    size_t size;
};

static usec_t from_ms(double ms)
{
    return (usec_t)(ms * (double)MILLISECOND);
}

static double bytes_per_ms(double mbit_s)
{
    return mbit_s * 1000 / 8;
}

uint64_t link_model_seed(const struct link_model *model, enum link_random use)
{
    return prng_derive((uint64_t)model->settings.seed, 2 * use + model->direction);
}

static bool happens(struct link_model *model, double percent)
{
    return percent > 0 && prng_uniform(&model->packet_random, 0, 100) < percent;
}

/* What is left, at that instant, of an outage that is under way. */
static usec_t outage_left(const struct link_outage *outage, usec_t at)
{
    usec_t start = outage->set_at + from_ms(outage->after_ms);
    usec_t length = from_ms(outage->length_ms), every = from_ms(outage->every_ms);
    if (at < start)
        return 0;
    usec_t phase = every > 0 ? (at - start) % every : at - start;
    return phase < length ? length - phase : 0;
}

/* Gilbert-Elliott in continuous time, so that a burst is no longer for a flow that sends little. */
static bool is_lost(struct link_model *model, usec_t now)
{
    const struct link_settings *settings = &model->settings;
    if (settings->burst_percent == 0)
        return happens(model, settings->loss_percent);
    while (model->burst_changes_at <= now) {
        model->in_burst = !model->in_burst;
        double mean_ms = settings->burst_length_ms;
        if (!model->in_burst)
            mean_ms *= 100 / settings->burst_percent - 1;
        model->burst_changes_at += 1 + from_ms(prng_exponential(&model->burst_random, mean_ms));
    }
    return happens(model, model->in_burst ? settings->burst_loss_percent : settings->loss_percent);
}

static bool is_policed(struct link_model *model, size_t size, usec_t now)
{
    const struct link_settings *settings = &model->settings;
    if (settings->police_mbit_s == 0)
        return false;
    model->tokens += milliseconds(now - model->tokens_at) * bytes_per_ms(settings->police_mbit_s);
    model->tokens = MIN(model->tokens, settings->police_burst_bytes);
    model->tokens_at = now;
    if (model->tokens < (double)size)
        return true;
    model->tokens -= (double)size;
    return false;
}

size_t link_model_queued_bytes(struct link_model *model, usec_t now)
{
    for (; model->count > 0 && model->departures[model->first].at <= now; model->count--) {
        model->queued_bytes -= model->departures[model->first].size;
        model->first = (model->first + 1) % model->capacity;
    }
    return model->queued_bytes;
}

usec_t link_model_queue_delay(const struct link_model *model, usec_t now)
{
    return later((usec_t)model->busy_until, now) - now;
}

static double buffer_bytes(const struct link_model *model)
{
    const struct link_settings *settings = &model->settings;
    uint64_t period_ms = model->trace.period_ms;
    if (settings->buffer_bytes > 0)
        return settings->buffer_bytes;
    if (period_ms > 0)
        return settings->queue_ms * (double)model->trace.before[period_ms] / (double)period_ms;
    if (settings->rate_mbit_s > 0)
        return settings->queue_ms * bytes_per_ms(settings->rate_mbit_s);
    return INFINITY;
}

/* The smallest buffer still takes one packet. */
static bool overflows(struct link_model *model, size_t size, usec_t now)
{
    size_t queued = link_model_queued_bytes(model, now);
    return queued > 0 && (double)(queued + size) > buffer_bytes(model);
}

static void enqueue(struct link_model *model, struct link_departure departure)
{
    if (model->count == model->capacity) {
        size_t full = model->capacity;
        model->capacity = MAX(2 * full, (size_t)64);
        model->departures = reallocarray(model->departures, model->capacity, sizeof departure);
        if (!model->departures)
            abort();
        for (size_t i = 0; i < model->first; i++)
            model->departures[full + i] = model->departures[i];
    }
    model->departures[(model->first + model->count++) % model->capacity] = departure;
    model->queued_bytes += departure.size;
}

/* The bytes that the trace has offered before that instant. */
static uint64_t trace_offset_at(const struct link_model *model, usec_t at)
{
    usec_t elapsed = later(at, model->trace_started_at) - model->trace_started_at;
    return rate_trace_bytes_before(&model->trace, (elapsed + MILLISECOND - 1) / MILLISECOND);
}

/* Gives the packet its turn on the wire, and returns when its last byte has left. */
static usec_t transmit(struct link_model *model, size_t size, usec_t now)
{
    double start = MAX(model->busy_until, (double)now);
    start += (double)outage_left(&model->settings.stall, (usec_t)start);
    model->counters.queue_peak_ms =
        MAX(model->counters.queue_peak_ms, milliseconds((usec_t)start - now));
    model->busy_until = start;
    if (model->trace.period_ms > 0) {
        model->trace_offset = MAX(model->trace_offset, trace_offset_at(model, (usec_t)start));
        model->trace_offset += MAX(size, (size_t)1);
        uint64_t ms = rate_trace_time_of(&model->trace, model->trace_offset - 1);
        model->busy_until = (double)(model->trace_started_at + ms * MILLISECOND);
    } else if (model->settings.rate_mbit_s > 0) {
        model->busy_until += 8 * (double)size / model->settings.rate_mbit_s;
    }
    return (usec_t)model->busy_until;
}

/* A delay of up to `most_ms`, which is drawn anew for each period. */
static usec_t varying_delay(const struct link_model *model, enum link_random use, double most_ms,
                            double period_ms, usec_t at)
{
    if (most_ms == 0)
        return 0;
    uint64_t period = (uint64_t)(milliseconds(at - model->started_at) / period_ms);
    uint64_t random = prng_derive(link_model_seed(model, use), period);
    return from_ms(prng_uniform(&random, 0, most_ms));
}

static usec_t propagate(struct link_model *model, usec_t departure)
{
    const struct link_settings *settings = &model->settings;
    usec_t delay =
        from_ms(settings->delay_ms) +
        varying_delay(model, RANDOM_JITTER, settings->jitter_ms, settings->jitter_ms, departure) +
        varying_delay(model, RANDOM_STEPS, settings->step_ms, settings->step_every_ms, departure);
    model->last_arrival = later(model->last_arrival, departure + delay);
    if (!happens(model, settings->reorder_percent))
        return model->last_arrival;
    model->counters.reordered++;
    return model->last_arrival + from_ms(settings->reorder_delay_ms);
}

/* The counter of the reason for which the packet is dropped, or NULL. */
static uint64_t *drop_counter(struct link_model *model, size_t size, usec_t now)
{
    if ((double)size > model->settings.mtu)
        return &model->counters.too_big;
    if (outage_left(&model->settings.outage, now) > 0)
        return &model->counters.in_outage;
    if (is_lost(model, now))
        return &model->counters.lost;
    if (is_policed(model, size, now))
        return &model->counters.policed;
    return overflows(model, size, now) ? &model->counters.overflowed : NULL;
}

usec_t link_model_offer(struct link_model *model, size_t size, usec_t now)
{
    model->counters.packets++;
    model->counters.bytes += size;
    uint64_t *reason = drop_counter(model, size, now);
    if (reason) {
        ++*reason;
        model->counters.dropped++;
        return NEVER;
    }
    usec_t departure = transmit(model, size, now);
    enqueue(model, (struct link_departure){departure, size});
    return propagate(model, departure);
}

double link_model_capacity(const struct link_model *model, usec_t from, usec_t until)
{
    const struct link_settings *settings = &model->settings;
    double bytes = 0;
    for (usec_t at = from, next; at < until; at = next) {
        next = earlier(at + MILLISECOND, until);
        if (outage_left(&settings->outage, at) > 0 || outage_left(&settings->stall, at) > 0)
            continue;
        if (model->trace.period_ms > 0)
            bytes += (double)(trace_offset_at(model, next) - trace_offset_at(model, at));
        else if (settings->rate_mbit_s > 0)
            bytes += milliseconds(next - at) * bytes_per_ms(settings->rate_mbit_s);
        else
            bytes = INFINITY;
    }
    if (settings->police_mbit_s > 0)
        return MIN(bytes, milliseconds(until - from) * bytes_per_ms(settings->police_mbit_s));
    return bytes;
}
