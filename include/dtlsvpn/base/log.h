/* Messages for people, one line each, on standard error. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <syslog.h>

/* Writes "PROGRAM: message" in a single write, so that lines from two processes never mix.
 * Control characters become \xNN: no text from a file or a peer can forge a line or drive a
 * terminal. The format may use %m. The line's priority is LOG_INFO, or LOG_WARNING if the format
 * begins with "warning: ". */
PRINTF_LIKE(1) void log_line(const char *format, ...);

/* The same with another priority: LOG_ERR, LOG_WARNING, or LOG_DEBUG for what --verbose adds. */
PRINTF_LIKE(2) void log_at(int priority, const char *format, ...);

/* From now on, leaves out the lines that are less than a warning. */
void log_only_warnings(void);

/* For a daemon, before its first line. If standard error is systemd's journal, each line begins
 * with its priority instead of the program's name. Nowhere else does a priority show. */
void log_detect_journal(void);

/* For a daemon, once, before it has threads: from now on a reader that stalls holds nothing up.
 * Lines that find no room are lost, and the next one that does says how many. */
void log_never_wait(void);
