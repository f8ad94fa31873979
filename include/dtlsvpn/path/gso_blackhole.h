/* Notices when GSO batches vanish on a path that carries single datagrams. Some drivers and
 * hypervisors take an offloaded send without complaint, and then lose it. */
#pragma once

#include "dtlsvpn/base/timers.h"

#include <stdbool.h>

/* Starts zeroed, and is zeroed again when a record from a batch arrives. */
struct gso_blackhole {
    unsigned losses; /* of batches that later datagrams have overtaken, well apart in time */
    usec_t first_lost_at;
    usec_t lost_at;
};

/* A record from a batch was lost. Returns true if GSO should be turned off. */
static inline bool gso_blackhole_lost(struct gso_blackhole *detector, usec_t now)
{
    if (detector->losses > 0 && now < detector->lost_at + GSO_SAMPLE_INTERVAL)
        return false;
    detector->lost_at = now;
    detector->first_lost_at = detector->first_lost_at ?: now;
    return ++detector->losses >= GSO_SAMPLES_MAX;
}

/* Whether the loss of a batch is no longer a sign of congestion. */
static inline bool gso_blackhole_is_suspected(const struct gso_blackhole *detector, usec_t now)
{
    return detector->losses > 0 && now - detector->first_lost_at >= GSO_SUSPICION_TIME;
}
