/* Reads a daemon's status. Any field may be missing or of another type. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Returned by value, to stand in a list of cells. */
struct figure {
    char text[48];
};

/* The text, or `otherwise`. */
const char *field_text(const json_t *object, const char *field, const char *otherwise);
bool field_is(const json_t *object, const char *field, const char *text);
/* The number, or NAN. */
double field_number(const json_t *object, const char *field);

/* A time in Unix seconds as "2030-12-31 17:00" in UTC, or "-". */
struct figure field_time(const json_t *object, const char *field);

/* Of an array of peers or paths. */
size_t count_in_state(const json_t *array, const char *state);

/* Whether the peer's mode is one that uses several paths at once. */
bool peer_is_multipath(const json_t *peer);

/* Until it is, a client's paths show counts of 0. Then they go on from where they were. */
bool peer_is_connected(const json_t *peer);

/* Makes one number of a field of the active paths, as fmin() does. NAN if none of them has it. */
double peer_active_number(const json_t *peer, const char *field, double (*combine)(double, double));

/* A sum that, like fmin() and fmax(), passes over NAN. */
double sum_of_known(double a, double b);

/* Whether `path` is nearer to carrying data than `other`, which may be NULL. */
bool path_outranks(const json_t *path, const json_t *other);
