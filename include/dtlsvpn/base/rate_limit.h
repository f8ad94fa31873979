/* A token bucket, kept as the time at which all that has passed will be paid for. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stddef.h>

/* Starts zeroed, which is no limit. */
struct rate_limit {
    uint64_t bytes_per_second;
    double paid_at; /* finer than a microsecond, which is a packet's time at 10 Gbit/s */
};

/* When the next packet may pass, if the traffic may be `burst` ahead of the rate. */
static inline usec_t rate_limit_ready_at(const struct rate_limit *limit, usec_t burst)
{
    return limit->bytes_per_second > 0 ? later((usec_t)limit->paid_at, burst) - burst : 0;
}

static inline void rate_limit_charge(struct rate_limit *limit, size_t size, usec_t now)
{
    if (limit->bytes_per_second == 0)
        return;
    double from = limit->paid_at > (double)now ? limit->paid_at : (double)now;
    limit->paid_at = from + (double)size * (double)SECOND / (double)limit->bytes_per_second;
}
