/* Lines of text that each begin with a number: samples, or a transfer's log. */
#pragma once

#include "dtlsvpn/base/error.h"

enum { ROW_TEXT_MAX = 184, SERIES_ROWS_MAX = 1 << 22 };

struct row {
    double number;
    char rest[ROW_TEXT_MAX]; /* of the line, without the blanks before it */
};

struct series {
    struct row *rows; /* for the caller to free(), even after a failure */
    size_t count;
};

/* Reads at least one row into a zeroed `series`. The path - is standard input. */
MUST_CHECK bool series_read(const char *path, struct series *series, struct error *error);

/* The throughput between two times of a transfer's log. */
double series_mbit_s(const struct series *log, double from, double to);
