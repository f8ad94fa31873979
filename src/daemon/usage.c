/* Takes a quota's usage from period to period, and from the worker to the supervisor. */
#include "usage.h"

#include <assert.h>
#include <time.h>

/* 2020. A clock that shows less has not been set. */
static const int64_t plausible_from = 1577836800;

int64_t usage_time_of(double calendar)
{
    return (int64_t)MIN(MAX(calendar, 0), (double)USAGE_TIME_MAX);
}

static int64_t start_of(enum quota_period period, int64_t time, int periods_later)
{
    assert(period != QUOTA_TOTAL);
    struct tm now = {0};
    gmtime_r(&(time_t){(time_t)time}, &now);
    bool daily = period == QUOTA_DAY;
    return timegm(&(struct tm){.tm_year = now.tm_year,
                               .tm_mon = daily ? now.tm_mon : now.tm_mon + periods_later,
                               .tm_mday = daily ? now.tm_mday + periods_later : 1});
}

int64_t usage_period_start(enum quota_period period, int64_t time)
{
    return start_of(period, time, 0);
}

int64_t usage_period_end(enum quota_period period, int64_t time)
{
    return start_of(period, time, 1);
}

/* Only a step forward into a new period clears the count. So a clock that strays and is put right
 * neither gives away bytes nor charges them twice. */
bool usage_set_time(struct usage *usage, enum quota_period period, int64_t time)
{
    struct usage old = *usage;
    usage->time = time;
    if (period == QUOTA_TOTAL)
        return false;
    int64_t left = usage_period_start(period, old.time);
    int64_t entered = usage_period_start(period, time);
    if (entered == left)
        return false;

    usage->previous_start = left;
    usage->previous_bytes = 0;
    if (old.previous_start != 0 && entered == old.previous_start) {
        usage->bytes = MIN(old.bytes + old.previous_bytes, USAGE_BYTES_MAX);
        usage->previous_start = 0;
    } else if (entered > left && (left >= plausible_from || entered < plausible_from)) {
        *usage = (struct usage){.time = time, .previous_start = left, .previous_bytes = old.bytes};
    }
    return true;
}

void usage_report_write(struct writer *writer, uint32_t id, const struct usage *usage)
{
    write_number(writer, id, 4);
    write_number(writer, (uint64_t)usage->time, 8);
    write_number(writer, usage->bytes, 8);
    write_number(writer, usage->incomplete, 1);
    write_number(writer, (uint64_t)usage->previous_start, 8);
    write_number(writer, usage->previous_bytes, 8);
}

static uint64_t read_up_to(struct reader *reader, size_t width, uint64_t most)
{
    uint64_t number = read_number(reader, width);
    reader->failed |= number > most;
    return MIN(number, most);
}

bool usage_report_read(struct bytes report, uint32_t *id, struct usage *usage)
{
    struct reader reader = reader_of(report);
    *id = read_u32(&reader);
    usage->time = (int64_t)read_up_to(&reader, 8, USAGE_TIME_MAX);
    usage->bytes = read_up_to(&reader, 8, USAGE_BYTES_MAX);
    usage->incomplete = read_up_to(&reader, 1, true);
    usage->previous_start = (int64_t)read_up_to(&reader, 8, USAGE_TIME_MAX);
    usage->previous_bytes = read_up_to(&reader, 8, USAGE_BYTES_MAX);
    return reader_done(&reader);
}
