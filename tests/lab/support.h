/* What the lab's programs share: arguments, clocks, signals and sockets on test hosts. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/time.h"

#include <poll.h>
#include <stdio.h>

/* A number that `NAME=VALUE` sets. A table of them ends with a NULL name. */
struct setting {
    const char *name;
    double *value;
    double least;
    double most;
};

MUST_CHECK bool setting_parse(const struct setting *table, const char *text, struct error *error);
/* Parses each of `words`, which ends with NULL. */
MUST_CHECK bool settings_parse(const struct setting *table, char *const *words,
                               struct error *error);

/* Prints `usage` and exits, on --help or with fewer than `operands` arguments. */
void usage_check(int argc, char *const *argv, int operands, const char *usage);

usec_t clock_now(void);
/* An instant of clock_now() in seconds since 1970, to compare with other programs' times. */
double clock_unix(usec_t instant);

static inline usec_t from_seconds(double seconds)
{
    return (usec_t)(seconds * (double)SECOND);
}

/* Makes SIGTERM and SIGINT readable from a descriptor, in place of ending the program. */
MUST_CHECK bool stop_signals_open(int *fd, struct error *error);

/* poll() until an instant, which may be NEVER. */
void poll_until(struct pollfd *fds, size_t count, usec_t deadline);

/* Moves the program to a host that `ip netns` knows. Descriptors stay where they were opened. */
MUST_CHECK bool host_enter(const char *host, struct error *error);

/* A socket on `host`, bound to a free port of `address`, which it reports in `local`. */
MUST_CHECK bool host_bind(const char *host, const char *address, int type, int *fd,
                          struct endpoint *local, struct error *error);

/* Watches arrivals for the longest time between two. Starts zeroed. */
struct gap {
    usec_t last;
    usec_t longest;
    usec_t ended;
};

void gap_note(struct gap *gap, usec_t now);

/* Lines of "UNIX-TIME BYTES-SO-FAR", for lab-stats and plots. Zeroed, it writes nothing. */
struct byte_log {
    FILE *file;
    usec_t written_at;
};

/* If `*words` begin with `--log FILE`, opens that and steps past them. */
MUST_CHECK bool byte_log_open(struct byte_log *log, char *const **words, struct error *error);
void byte_log_note(struct byte_log *log, uint64_t bytes, usec_t now);
void byte_log_close(struct byte_log *log);
