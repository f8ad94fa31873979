/* Reads, generates and writes traces of a link's rate. */
#include "rate_trace.h"

#include "prng.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPPORTUNITY_BYTES = 1500,
    PERIOD_MAX_MS = 3600 * 1000,
    GENERATED_MS = 120 * 1000,
    FADE_INTERVAL_MS = 10 * 1000,
    DEEP_FADE_RATIO = 20,
};

static void trace_reset(struct rate_trace *trace, uint64_t period_ms)
{
    free(trace->before);
    trace->period_ms = period_ms;
    trace->before = calloc((size_t)period_ms + 1, sizeof *trace->before);
    if (!trace->before)
        abort();
}

void rate_trace_free(struct rate_trace *trace)
{
    free(trace->before);
    *trace = (struct rate_trace){0};
}

/* Checks the file and finds its last time. With a `trace`, also counts each millisecond's bytes. */
static bool read_times(FILE *file, struct rate_trace *trace, uint64_t *last, struct error *error)
{
    char line[32];
    *last = 0;
    for (size_t number = 1; fgets(line, sizeof line, file); number++) {
        char *end;
        uint64_t ms = strtoull(line, &end, 10);
        if (end == line || end[strspn(end, "\r\n")] != '\0' || ms < *last || ms > PERIOD_MAX_MS)
            return fail_usage(error, "line %zu: give a time from %" PRIu64 " to %d ms", number,
                              *last, PERIOD_MAX_MS);
        *last = ms;
        if (trace)
            trace->before[ms % trace->period_ms + 1] += OPPORTUNITY_BYTES;
    }
    return *last > 0 || fail_usage(error, "it has no time after 0 ms");
}

bool rate_trace_load(struct rate_trace *trace, const char *path, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_usage(error, "cannot read the trace %s: %m", path);
    struct rate_trace loaded = {0};
    uint64_t last;
    bool valid = read_times(file, NULL, &last, error);
    if (valid) {
        trace_reset(&loaded, last);
        rewind(file);
        valid = read_times(file, &loaded, &last, error);
    }
    fclose(file);
    if (!valid) {
        rate_trace_free(&loaded);
        error_prefix(error, "the trace %s", path);
        return false;
    }
    for (uint64_t ms = 0; ms < loaded.period_ms; ms++)
        loaded.before[ms + 1] += loaded.before[ms];
    rate_trace_free(trace);
    *trace = loaded;
    return true;
}

/* The rate moves from one random level to the next, in a straight line on a logarithmic scale. */
void rate_trace_generate(struct rate_trace *trace, const struct fading *fading, uint64_t seed)
{
    trace_reset(trace, GENERATED_MS);
    double peak = fading->peak_mbit_s * 1000 / 8, lowest = peak / fading->range; /* in bytes a ms */
    double rate = prng_log_uniform(&seed, lowest, peak), growth = 1, depth = 1;
    double bytes = OPPORTUNITY_BYTES; /* so that no trace is empty */
    uint64_t level_at = 0, fade_until = 0;
    for (uint64_t ms = 0; ms < GENERATED_MS; ms++) {
        if (ms == level_at) {
            level_at += 1 + (uint64_t)(fading->pace_ms * prng_uniform(&seed, 0.25, 1.75));
            growth = pow(prng_log_uniform(&seed, lowest, peak) / rate, 1 / (double)(level_at - ms));
        }
        if (ms >= fade_until && prng_next(&seed) % FADE_INTERVAL_MS == 0) {
            fade_until = ms + (uint64_t)(fading->stall_ms * prng_uniform(&seed, 0.1, 1));
            depth = prng_next(&seed) % 2 ? 0 : 1.0 / DEEP_FADE_RATIO;
        }
        rate *= growth;
        bytes += ms < fade_until ? rate * depth : rate;
        trace->before[ms + 1] = (uint64_t)bytes / OPPORTUNITY_BYTES * OPPORTUNITY_BYTES;
    }
}

/* The format takes its period from the last line, so millisecond 0 is written as that. */
void rate_trace_write(const struct rate_trace *trace, FILE *file)
{
    for (uint64_t ms = 1; ms <= trace->period_ms; ms++) {
        const uint64_t *before = &trace->before[ms % trace->period_ms];
        for (uint64_t bytes = before[0]; bytes < before[1]; bytes += OPPORTUNITY_BYTES)
            fprintf(file, "%" PRIu64 "\n", ms);
    }
}

uint64_t rate_trace_bytes_before(const struct rate_trace *trace, uint64_t ms)
{
    return ms / trace->period_ms * trace->before[trace->period_ms] +
           trace->before[ms % trace->period_ms];
}

uint64_t rate_trace_time_of(const struct rate_trace *trace, uint64_t offset)
{
    uint64_t total = trace->before[trace->period_ms], rest = offset % total;
    uint64_t low = 0, high = trace->period_ms;
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        *(trace->before[middle] <= rest ? &low : &high) = middle;
    }
    return offset / total * trace->period_ms + low;
}
