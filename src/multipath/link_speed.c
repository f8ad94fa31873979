/* Compares the capacities of paths with each other and with the traffic. */
#include "dtlsvpn/multipath/link_speed.h"

#include "dtlsvpn/base/timers.h"

/* A standby is taken if it is the first so many times as fast, and kept while it is the second. */
#define FASTER_TO_TAKE 4
#define FASTER_TO_KEEP 2

/* 100 kbit/s: any link that works at all carries a call. */
#define DEMAND_MIN 12500.0

void demand_restart(struct demand *demand, const struct path *active, usec_t now)
{
    demand->since = now;
    demand->counts = active->counts;
}

void demand_update(struct demand *demand, const struct path *active, usec_t now)
{
    if (now - demand->since < DEMAND_INTERVAL)
        return;
    for (size_t i = 0; i < PATH_DIRECTIONS; i++) {
        uint64_t bytes =
            active->counts.bytes[i] - MIN(demand->counts.bytes[i], active->counts.bytes[i]);
        demand->rate[i] = (double)bytes * (double)SECOND / (double)(now - demand->since);
    }
    demand_restart(demand, active, now);
}

static bool is_slow(const struct quality *quality, usec_t now)
{
    return quality_slow_since(quality, now) <= now - FADE_TIME;
}

usec_t link_slow_since(const struct path *active, usec_t now)
{
    usec_t since = earlier(quality_slow_since(&active->quality[PATH_OUTBOUND], now),
                           quality_slow_since(&active->quality[PATH_INBOUND], now));
    return since <= now - FADE_TIME ? since : NEVER;
}

static bool is_measured(const struct quality *quality, usec_t lifetime, usec_t now)
{
    return quality->measured_at > 0 && now - quality->measured_at < lifetime;
}

enum speed_verdict link_compare_speed(const struct path *active, const struct path *standby,
                                      bool metered, usec_t now)
{
    usec_t lifetime = metered ? CAPACITY_LIFETIME_METERED : 2 * CAPACITY_PROBE_INTERVAL;
    enum speed_verdict verdict = SPEED_UNKNOWN;
    for (size_t i = 0; i < PATH_DIRECTIONS; i++) {
        const struct quality *quality = &standby->quality[i];
        if (!is_slow(&active->quality[i], now) || !is_measured(quality, lifetime, now))
            continue;
        if (quality->capacity < FASTER_TO_TAKE * active->quality[i].capacity)
            return SPEED_NO_BETTER;
        verdict = SPEED_BETTER;
    }
    return verdict;
}

bool link_is_too_slow_for(const struct path *standby, const struct path *active,
                          const struct demand *demand, usec_t now)
{
    for (size_t i = 0; i < PATH_DIRECTIONS; i++) {
        const struct quality *quality = &standby->quality[i];
        const struct quality *other = &active->quality[i];
        bool no_better = is_measured(other, RATE_LIFETIME, now) &&
                         other->capacity < FASTER_TO_KEEP * quality->capacity;
        if (is_measured(quality, CAPACITY_LIFETIME, now) && quality_is_faded(quality) &&
            demand->rate[i] > MAX(quality->capacity / 2, DEMAND_MIN) && !no_better)
            return true;
    }
    return false;
}

bool link_speed_matters(const struct demand *demand, enum path_direction direction)
{
    return demand->rate[direction] > DEMAND_MIN;
}
