/* Writes events in the order of their times, as sentences or as JSON.
 *
 * An event's outcome may be known only after later events, so lines wait until they are released.
 * A capture contributes only numbers and addresses to them, never text. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/time.h"

#include <jansson.h>
#include <stdio.h>

/* Starts zeroed, but for `output` and `json`. */
struct timeline {
    FILE *output;
    bool json;
    struct line *held;
    size_t held_count;
};

struct heading {
    usec_t at;             /* since 1970 */
    uint64_t conversation; /* the connection's number, or 0 */
    const char *event;     /* its name in JSON */
};

/* Takes over `fields`, an object. The format gives the same facts as a sentence. */
PRINTF_LIKE(4)
void timeline_event(struct timeline *timeline, struct heading heading, json_t *fields,
                    const char *format, ...);

/* One more line under a sentence of that time. JSON has no counterpart. */
PRINTF_LIKE(3) void timeline_detail(struct timeline *timeline, usec_t at, const char *format, ...);

/* Writes the lines up to that time; with NEVER, all. */
void timeline_release(struct timeline *timeline, usec_t up_to);

/* Seconds since 1970, or null for 0. */
json_t *timeline_instant(usec_t at);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
