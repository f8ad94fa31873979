/* Says when a link is too slow for the traffic, and whether another would do better.
 *
 * Only a faded link is ever left for its speed. One that is merely slower than a standby is kept.
 */
#pragma once

#include "dtlsvpn/path/path.h"

/* The traffic on the active path. Starts zeroed. */
struct demand {
    double rate[PATH_DIRECTIONS]; /* in bytes per second */
    usec_t since;
    struct path_counts counts; /* at that time */
};

/* After a move, it goes on from the rates that the old path had. */
void demand_restart(struct demand *demand, const struct path *active, usec_t now);
void demand_update(struct demand *demand, struct path *active, usec_t now);

/* Since when the active path has been too slow, if that is long enough to leave it; else NEVER. */
usec_t link_slow_since(const struct path *active, usec_t now);

enum speed_verdict { SPEED_UNKNOWN, SPEED_NO_BETTER, SPEED_BETTER };

/* How a standby compares with an active path that is too slow. */
enum speed_verdict link_compare_speed(const struct path *active, const struct path *standby,
                                      bool metered, usec_t now);

/* Whether a standby has faded, and could not carry what the active path does. */
bool link_is_too_slow_for(const struct path *standby, const struct path *active,
                          const struct demand *demand, usec_t now);

/* Whether a standby's speed in this direction could decide anything. */
bool link_speed_matters(const struct path *active, const struct demand *demand,
                        enum path_direction direction, usec_t now);
