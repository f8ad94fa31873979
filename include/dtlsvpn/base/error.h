/* The one error type. A function that can fail returns false or NULL and fills one in. */
#pragma once

#include "dtlsvpn/base/bytes.h"

/* Beside EXIT_SUCCESS and EXIT_FAILURE: wrong usage or a bad file. */
enum { EXIT_USAGE = 2 };

struct error {
    int exit_status;   /* EXIT_FAILURE or EXIT_USAGE */
    char message[768]; /* what failed, on what, and what to do */
};

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* Use the macros below. */
PRINTF_LIKE(3) void error_set(struct error *error, int exit_status, const char *format, ...);

/* These evaluate to false, for `return fail(error, ...)`. The format may use %m for errno. */
#define fail(error, ...)       (error_set(error, 1, __VA_ARGS__), error_false())
#define fail_usage(error, ...) (error_set(error, EXIT_USAGE, __VA_ARGS__), error_false())

/* A visible constant, so that the compiler and the analyser know what fail() gives. */
static inline bool error_false(void)
{
    return false;
}

/* Puts context in front of the message: "CONTEXT: message". */
PRINTF_LIKE(2) void error_prefix(struct error *error, const char *format, ...);

/* Logs the message and returns the exit status, for `return error_report(&error)` in main. */
int error_report(const struct error *error);
