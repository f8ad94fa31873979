/* Finds the least backlog that keeps a link busy.
 *
 * The kernel counts a backlog with its own overhead, and we count what we send without. That makes
 * the limit somewhat stricter, and cancels out of the rate. */
#include "dtlsvpn/path/backlog_limit.h"

#include "dtlsvpn/base/timers.h"

enum { LIMIT_MIN = 4096, LIMIT_FIRST = 16 * 1024, LIMIT_MAX = 2 << 20 };

void backlog_limit_init(struct backlog_limit *limit)
{
    *limit = (struct backlog_limit){.bytes_max = LIMIT_FIRST};
}

size_t backlog_limit_room(const struct backlog_limit *limit, usec_t now)
{
    size_t most = now - limit->sampled_at < BACKLOG_SAMPLE_LIFETIME ? limit->bytes_max : LIMIT_MIN;
    size_t used = limit->backlog + limit->sent;
    return used < most ? most - used : 0;
}

void backlog_limit_sample(struct backlog_limit *limit, size_t backlog, usec_t now)
{
    size_t given = limit->backlog + limit->sent;
    limit->drained += (int64_t)given - (int64_t)backlog;
    bool starved = backlog == 0 && given >= limit->bytes_max / 2 &&
                   now - limit->sampled_at <= 2 * BACKLOG_TARGET;
    bool idled = backlog == 0 || limit->backlog == 0;
    bool measured = !idled && now - limit->busy_since >= BACKLOG_RATE_INTERVAL;
    if (starved) {
        limit->bytes_max = MIN(2 * limit->bytes_max, (size_t)LIMIT_MAX);
        limit->bytes_per_second = 0;
    } else if (measured) {
        limit->bytes_per_second =
            (uint64_t)MAX(limit->drained, 1) * SECOND / (now - limit->busy_since) + 1;
        uint64_t enough = limit->bytes_per_second * BACKLOG_TARGET / SECOND;
        limit->bytes_max = (size_t)MAX(MIN(enough, (uint64_t)LIMIT_MAX), (uint64_t)LIMIT_MIN);
    }
    if (idled || measured) {
        limit->busy_since = now;
        limit->drained = 0;
    }
    limit->backlog = backlog;
    limit->sent = 0;
    limit->sampled_at = now;
}

/* When a quarter of the limit will be free. */
usec_t backlog_limit_retry_at(const struct backlog_limit *limit)
{
    uint64_t excess = limit->backlog + limit->sent - limit->bytes_max / 4 * 3;
    usec_t wait = limit->bytes_per_second > 0 ? excess * SECOND / limit->bytes_per_second : 0;
    return limit->sampled_at + between(BACKLOG_RETRY_MIN, wait, BACKLOG_TARGET);
}
