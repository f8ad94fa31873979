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

/* A link that fades under a download delays the server's reports with all else, by seconds. But
 * behind such a queue, what arrives is what the link carries. */
static void report_for_server(const struct demand *demand, struct path *active, usec_t now)
{
    struct quality *quality = &active->quality[PATH_INBOUND];
    if (!path_reports_are_late(active, now) ||
        demand->rate[PATH_INBOUND] <= demand->rate[PATH_OUTBOUND])
        return;
    struct rate_report report = {demand->rate[PATH_INBOUND], quality->loss, .saturated = true};
    quality_update(quality, &report, now);
    quality->slow_since = earlier(quality->slow_since, demand->since);
}

void demand_update(struct demand *demand, struct path *active, usec_t now)
{
    if (now - demand->since < DEMAND_INTERVAL)
        return;
    for (size_t i = 0; i < PATH_DIRECTIONS; i++) {
        uint64_t bytes =
            active->counts.bytes[i] - MIN(demand->counts.bytes[i], active->counts.bytes[i]);
        demand->rate[i] = (double)bytes * (double)SECOND / (double)(now - demand->since);
    }
    report_for_server(demand, active, now);
    demand_restart(demand, active, now);
}

usec_t link_slow_since(const struct path *active, usec_t now)
{
    return earlier(quality_slow_since(&active->quality[PATH_OUTBOUND], now),
                   quality_slow_since(&active->quality[PATH_INBOUND], now));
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
        if (quality_slow_since(&active->quality[i], now) == NEVER ||
            !is_measured(quality, lifetime, now))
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

bool link_speed_matters(const struct path *active, const struct demand *demand,
                        enum path_direction direction, usec_t now)
{
    return demand->rate[direction] > DEMAND_MIN ||
           quality_slow_since(&active->quality[direction], now) != NEVER;
}
