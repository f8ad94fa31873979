/* How much of a quota is used, and in which period. The worker counts, and the supervisor stores.
 */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/config/quota.h"

#define USAGE_BYTES_MAX ((uint64_t)1 << 60)
#define USAGE_TIME_MAX  INT64_C(253402300799) /* the end of the year 9999 */

enum { USAGE_REPORT_SIZE = 4 + 4 * 8 + 1 };

/* Times are in Unix seconds, from 0 to USAGE_TIME_MAX. */
struct usage {
    int64_t time;    /* as of which it holds */
    uint64_t bytes;  /* in the period of that time */
    bool incomplete; /* earlier bytes of that period were lost with a damaged file */
    /* The period that was left last, in case the clock was wrong and returns there. */
    int64_t previous_start; /* 0 for none */
    uint64_t previous_bytes;
};

/* The calendar, within the bounds above. */
int64_t usage_time_of(double calendar);

/* The bounds of the day or month in UTC that `time` lies in. */
int64_t usage_period_start(enum quota_period period, int64_t time);
int64_t usage_period_end(enum quota_period period, int64_t time);

/* Follows the calendar, forward or back. Returns whether that has led to another period. */
bool usage_set_time(struct usage *usage, enum quota_period period, int64_t time);

/* The body of TO_SUPERVISOR_USAGE. `id` is that of a struct ipc_quota. */
void usage_report_write(struct writer *writer, uint32_t id, const struct usage *usage);
MUST_CHECK bool usage_report_read(struct bytes report, uint32_t *id, struct usage *usage);
