/* The search for a path's keep-alive interval: which silence to try next, and what came of it. */
#include "dtlsvpn/path/keepalive.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/path/heartbeat.h"

/* Timeouts are round numbers, so each step lies just below one. */
static usec_t step_above(usec_t interval)
{
    static const uint8_t seconds[] = {4, 7, 9, 11, 14, 19, 28, 43, 58, 88, 118, 178};
    for (size_t i = 0; i < sizeof seconds; i++)
        if (seconds[i] * SECOND > interval)
            return seconds[i] * SECOND;
    return interval / SECOND * 3 / 2 * SECOND;
}

static void start_trial(struct keepalive *keepalive, usec_t silence, unsigned tries)
{
    keepalive->trial = earlier(silence, keepalive->longest);
    keepalive->stage = TRIAL_UNASKED;
    keepalive->tries_left = tries;
}

/* A step that has failed before is likely to fail again, and the server cannot call meanwhile. */
static void try_longer(struct keepalive *keepalive)
{
    start_trial(keepalive, step_above(keepalive->interval),
                keepalive->failed_raises > 0 ? 1 : NAT_TRIES_TO_RAISE);
}

static void search_from_shortest(struct keepalive *keepalive)
{
    keepalive->interval = KEEPALIVE_SHORTEST;
    keepalive->presumed_until = NEVER;
    keepalive->raise_at = 0;
    keepalive->failed_raises = 0;
    try_longer(keepalive);
}

static void settle(struct keepalive *keepalive, usec_t now)
{
    start_trial(keepalive, 0, 0);
    keepalive->shortened = keepalive->interval < keepalive->longest ? keepalive->interval : 0;
    keepalive->check_at = now + NAT_CHECK_INTERVAL;
}

static void trial_passed(struct keepalive *keepalive, usec_t now)
{
    if (keepalive->trial > keepalive->interval)
        keepalive->failed_raises = 0;
    keepalive->interval = keepalive->trial;
    keepalive->presumed_until = NEVER;
    if (keepalive->interval < keepalive->longest && now >= keepalive->raise_at)
        try_longer(keepalive);
    else
        settle(keepalive, now);
}

static void trial_failed(struct keepalive *keepalive, usec_t now)
{
    if (keepalive->trial <= keepalive->interval) {
        search_from_shortest(keepalive);
        return;
    }
    keepalive->raise_at =
        now + backoff(NAT_CHECK_INTERVAL, keepalive->failed_raises++, NAT_RAISE_PAUSE_MAX);
    settle(keepalive, now);
}

static usec_t overdue_at(const struct keepalive *keepalive, usec_t timeout)
{
    return keepalive->quiet_since + keepalive->trial + timeout + NAT_PROBE_MARGIN;
}

usec_t keepalive_advance(struct keepalive *keepalive, usec_t longest, usec_t quiet_since,
                         usec_t timeout, usec_t now)
{
    keepalive->quiet_since = quiet_since;
    if (keepalive->interval == 0) {
        keepalive->longest = longest - longest % NAT_SILENCE_UNIT;
        keepalive->interval = earlier(keepalive->longest, KEEPALIVE_PRESUMED);
        keepalive->presumed_until = now + NAT_PRESUMPTION_TIME;
        start_trial(keepalive, keepalive->interval, 1);
    } else if (now >= keepalive->presumed_until) {
        search_from_shortest(keepalive); /* the path is never idle for as long as that trial */
    } else if (keepalive->trial == 0 && now >= keepalive->check_at) {
        if (keepalive->interval > KEEPALIVE_SHORTEST)
            start_trial(keepalive, keepalive->interval, NAT_TRIES_TO_KEEP);
        else if (now >= keepalive->raise_at)
            try_longer(keepalive);
    } else if (keepalive->stage == TRIAL_WAITING && now >= overdue_at(keepalive, timeout)) {
        /* Much later, the host has slept or the path has been a standby. */
        bool watched = now - overdue_at(keepalive, timeout) < keepalive->trial;
        keepalive->stage = watched ? TRIAL_OVERDUE : TRIAL_UNASKED;
    }
    return keepalive->trial;
}

usec_t keepalive_due_at(const struct keepalive *keepalive, usec_t confirmed_at, usec_t timeout)
{
    /* What only comes in prolongs a trial, and does not show that the way out still works. */
    if (keepalive->stage != TRIAL_UNASKED)
        return earlier(overdue_at(keepalive, timeout),
                       confirmed_at + keepalive->longest * 5 / 4 + timeout + NAT_PROBE_MARGIN);
    if (keepalive->trial > keepalive->interval)
        return confirmed_at; /* at once: a search is under way */
    return later(confirmed_at, keepalive->probed_at) + keepalive->interval;
}

void keepalive_answered(struct keepalive *keepalive, usec_t silence, usec_t now)
{
    if (keepalive->stage == TRIAL_OVERDUE && --keepalive->tries_left == 0)
        trial_failed(keepalive, now);
    keepalive->stage = silence > 0 && silence == keepalive->trial ? TRIAL_WAITING : TRIAL_UNASKED;
}

void keepalive_probed(struct keepalive *keepalive, usec_t silence, usec_t now)
{
    if (keepalive->stage == TRIAL_UNASKED || silence != keepalive->trial)
        return;
    keepalive->stage = TRIAL_UNASKED;
    keepalive->probed_at = now;
    /* A packet that the server never got may have passed the NAT meanwhile. */
    if (now - keepalive->quiet_since >= silence - silence / 16)
        trial_passed(keepalive, now);
}
