/* Messages for people, one line each, on standard error. */
#pragma once

#include "dtlsvpn/base/error.h"

/* Writes "PROGRAM: message" in a single write, so that lines from two processes never mix.
 * Control characters become \xNN: no text from a file or a peer can forge a line or drive a
 * terminal. The format may use %m. */
PRINTF_LIKE(1) void log_line(const char *format, ...);

/* For a daemon, once, before it has threads: from now on a reader that stalls holds nothing up.
 * Lines that find no room are lost, and the next one that does says how many. */
void log_never_wait(void);
