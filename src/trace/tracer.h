/* Turns captured frames into a timeline of each connection. It reads no clock or socket. */
#pragma once

#include "keylog.h"

#include "dtlsvpn/base/time.h"

#include <stdio.h>

struct tracer_options {
    uint16_t port;         /* the server's */
    struct keylog *keylog; /* may be NULL */
    size_t memory_max;     /* for all connections together */
    FILE *output;
    bool json;
};

/* NULL without memory. */
MUST_CHECK struct tracer *tracer_new(const struct tracer_options *options);

/* `link_type` is one that frame.h knows, and `at` counts from 1970. */
void tracer_take(struct tracer *tracer, int link_type, struct bytes frame, usec_t at);

/* No frame before `now` is still to come. Writes the lines that are now final. */
void tracer_advance(struct tracer *tracer, usec_t now);

/* Writes the rest and the summaries, and frees the tracer. */
void tracer_finish(struct tracer *tracer);
