/* Finds the least backlog that keeps a link busy.
 *
 * The kernel counts a backlog with its own overhead, and we count what we send without. That makes
 * the limit somewhat stricter, and cancels out of the rate. */
#include "dtlsvpn/path/backlog_limit.h"

#include "dtlsvpn/base/timers.h"

enum { LIMIT_MIN = 4096, LIMIT_FIRST = 16 * 1024, LIMIT_MAX = 2 << 20 };

void throttle_init(struct throttle *throttle)
{
    *throttle = (struct throttle){.limit = LIMIT_FIRST};
}

size_t throttle_room(const struct throttle *throttle, usec_t now)
{
    size_t limit =
        now - throttle->looked_at < BACKLOG_SAMPLE_LIFETIME ? throttle->limit : LIMIT_MIN;
    size_t used = throttle->backlog + throttle->sent;
    return used < limit ? limit - used : 0;
}

void throttle_look(struct throttle *throttle, size_t backlog, usec_t now)
{
    size_t given = throttle->backlog + throttle->sent;
    throttle->drained += (int64_t)given - (int64_t)backlog;
    bool starved = backlog == 0 && given >= throttle->limit / 2 &&
                   now - throttle->looked_at <= 2 * BACKLOG_TARGET;
    bool idled = backlog == 0 || throttle->backlog == 0;
    bool measured = !idled && now - throttle->busy_since >= BACKLOG_RATE_INTERVAL;
    if (starved) {
        throttle->limit = MIN(2 * throttle->limit, (size_t)LIMIT_MAX);
        throttle->bytes_per_second = 0;
    } else if (measured) {
        throttle->bytes_per_second =
            (uint64_t)MAX(throttle->drained, 1) * SECOND / (now - throttle->busy_since) + 1;
        uint64_t enough = throttle->bytes_per_second * BACKLOG_TARGET / SECOND;
        throttle->limit = (size_t)MAX(MIN(enough, (uint64_t)LIMIT_MAX), (uint64_t)LIMIT_MIN);
    }
    if (idled || measured) {
        throttle->busy_since = now;
        throttle->drained = 0;
    }
    throttle->backlog = backlog;
    throttle->sent = 0;
    throttle->looked_at = now;
}

/* When a quarter of the limit will be free. */
usec_t throttle_retry_at(const struct throttle *throttle)
{
    uint64_t excess = throttle->backlog + throttle->sent - throttle->limit / 4 * 3;
    usec_t wait = throttle->bytes_per_second > 0 ? excess * SECOND / throttle->bytes_per_second : 0;
    return throttle->looked_at + between(BACKLOG_RETRY_MIN, wait, BACKLOG_TARGET);
}
