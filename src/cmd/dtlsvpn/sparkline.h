/* One graph of bars, made of characters. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct sparkline {
    const float *samples; /* `width` of them, the newest first; NAN where unknown */
    size_t width, height; /* in characters */
    double scale;         /* the value that fills the height */
    bool unicode;
};

/* The least of 1, 2, 5, 10, 20 and so on times `least` that no sample exceeds. */
double sparkline_scale(const float *samples, size_t count, double least);

/* Prints one row, 0 being the top, with the newest sample at the right. A sample that is known has
 * at least the lowest bar, so that 0 differs from a gap. */
void sparkline_print_row(const struct sparkline *sparkline, size_t row, FILE *out);
