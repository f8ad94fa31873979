/* The round-trip estimator. */
#include "dtlsvpn/path/rtt.h"

#include "dtlsvpn/base/timers.h"

void rtt_add_sample(struct rtt *rtt, usec_t sample)
{
    sample = later(sample, 1);
    if (rtt->smoothed == 0) {
        *rtt = (struct rtt){
            .smoothed = sample, .variation = sample / 4, .latest = sample, .least = sample};
        return;
    }
    /* An answer that has waited out a suspend or a stall must not inflate the timeout for long. */
    sample = earlier(sample, 4 * rtt_timeout(rtt));
    usec_t deviation = later(sample, rtt->smoothed) - earlier(sample, rtt->smoothed);
    rtt->variation = (3 * rtt->variation + deviation) / 4;
    rtt->smoothed = (7 * rtt->smoothed + sample) / 8;
    rtt->latest = sample;
    rtt->least = earlier(rtt->least, sample);
    rtt->recent_least = earlier(rtt->recent_least ?: NEVER, sample);
}

void rtt_age(struct rtt *rtt, usec_t window, usec_t now)
{
    if (rtt->recent_least > 0 && now - rtt->recent_since < window)
        return;
    rtt->least = rtt->recent_least ?: rtt->least;
    rtt->recent_least = 0;
    rtt->recent_since = now;
}

usec_t rtt_timeout(const struct rtt *rtt)
{
    if (rtt->smoothed == 0)
        return RTO_INITIAL;
    return earlier(rtt->smoothed + later(4 * rtt->variation, RTO_MARGIN_MIN), RTO_MAX);
}

bool rtt_shows_queue(const struct rtt *rtt)
{
    return rtt->latest > 2 * rtt->least + 2 * RTO_MARGIN_MIN;
}
