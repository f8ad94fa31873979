/* CoDel (RFC 8289) for one flow's queue: says which packets are to signal congestion. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stdbool.h>

struct codel_settings {
    usec_t target; /* NEVER while a long queue is no sign of congestion */
    usec_t interval;
};

/* Starts zeroed. */
struct codel {
    bool dropping;
    unsigned count; /* of signals, which come closer together as it grows */
    unsigned last_count;
    usec_t late_from;  /* when waits above the target begin to count; 0 while they are short */
    usec_t first_wait; /* at the start of that interval */
    usec_t signal_at;
};

enum codel_verdict {
    CODEL_PASS,
    CODEL_SIGNAL, /* by ECN, or else by a drop */
    CODEL_DROP,   /* the flow heeds no signal */
};

/* For a packet that leaves now after so long a `wait`. */
enum codel_verdict codel_judge(struct codel *codel, const struct codel_settings *settings,
                               usec_t wait, usec_t now);
