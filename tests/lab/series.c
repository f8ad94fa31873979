/* Reads series of numbers. */
#include "series.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS_PER_ALLOCATION = 4096 };

static bool series_append(struct series *series, const char *line, struct error *error)
{
    char *rest;
    struct row row = {.number = strtod(line, &rest)};
    if (rest == line || !isfinite(row.number))
        return fail_usage(error, "the line does not begin with a number");
    rest += strspn(rest, " \t");
    snprintf(row.rest, sizeof row.rest, "%.*s", (int)strcspn(rest, "\n"), rest);

    if (series->count == SERIES_ROWS_MAX)
        return fail_usage(error, "more than %d lines", SERIES_ROWS_MAX);
    if (series->count % ROWS_PER_ALLOCATION == 0) {
        struct row *rows =
            reallocarray(series->rows, series->count + ROWS_PER_ALLOCATION, sizeof row);
        if (!rows)
            return fail(error, "out of memory");
        series->rows = rows;
    }
    series->rows[series->count++] = row;
    return true;
}

bool series_read(const char *path, struct series *series, struct error *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    if (!file)
        return fail(error, "cannot read %s: %m", path);
    char *line = NULL;
    size_t capacity = 0;
    bool valid = true;
    while (valid && getline(&line, &capacity, file) > 0)
        valid = series_append(series, line, error);
    free(line);
    fclose(file);
    if (!valid)
        error_prefix(error, "%s:%zu", path, series->count + 1);
    return valid && (series->count > 0 || fail_usage(error, "%s holds no numbers", path));
}

static double bytes_at(const struct series *log, double time)
{
    size_t count = 0;
    while (count < log->count && log->rows[count].number <= time)
        count++;
    return count == 0 ? 0 : strtod(log->rows[count - 1].rest, NULL);
}

double series_mbit_s(const struct series *log, double from, double to)
{
    return (bytes_at(log, to) - bytes_at(log, from)) * 8 / 1e6 / (to - from);
}
