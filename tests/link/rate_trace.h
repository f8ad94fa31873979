/* What a link can carry in each millisecond, repeated for ever: recorded, or generated.
 *
 * Files are in Mahimahi's format: each line is a time in ms at which 1500 bytes may cross. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <stdio.h>

struct rate_trace {
    uint64_t period_ms; /* 0 for no trace */
    uint64_t *before;   /* the bytes before each millisecond, up to and including `period_ms` */
};

/* A radio whose rate wanders, with a deep fade or a stall about every ten seconds. */
struct fading {
    double peak_mbit_s;
    double range;    /* the peak over the lowest rate, deep fades aside */
    double pace_ms;  /* the mean time from one rate to an unrelated one */
    double stall_ms; /* the longest deep fade or stall */
};

/* These two replace what `trace` held, unless they fail. */
MUST_CHECK bool rate_trace_load(struct rate_trace *trace, const char *path, struct error *error);
void rate_trace_generate(struct rate_trace *trace, const struct fading *fading, uint64_t seed);
void rate_trace_free(struct rate_trace *trace);

/* One period, in Mahimahi's format. */
void rate_trace_write(const struct rate_trace *trace, FILE *file);

/* The bytes that can cross before the millisecond `ms`. */
uint64_t rate_trace_bytes_before(const struct rate_trace *trace, uint64_t ms);
/* The millisecond in which the byte at `offset` crosses. */
uint64_t rate_trace_time_of(const struct rate_trace *trace, uint64_t offset);
