/* Ends all other processes in this one's network namespace, also if this one is killed.
 *
 * Only for a namespace that this process has made. A PID namespace would do the same, but would
 * hide the user's other processes from the program, and its process IDs from them. */
#pragma once

#include "dtlsvpn/host/process/child.h"

struct namespace_cleaner {
    struct child child;
    int trigger; /* it acts when this is closed */
};

MUST_CHECK bool namespace_cleaner_start(struct namespace_cleaner *cleaner, struct error *error);

/* They get SIGTERM, and after two seconds SIGKILL. Returns when they are gone. */
void namespace_cleaner_finish(struct namespace_cleaner *cleaner);
