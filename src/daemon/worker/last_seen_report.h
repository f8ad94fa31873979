/* Tells the supervisor which clients a server has heard from, and when: every minute, soon after a
 * connection begins or ends, and at the stop. */
#pragma once

#include "data_threads.h"

#include "dtlsvpn/tunnel/server.h"

/* NULL without memory. */
MUST_CHECK struct last_seen_report *last_seen_report_start(struct runtime *runtime,
                                                           const struct server *server,
                                                           struct data_threads *threads);

/* These two accept NULL. */

void last_seen_report_notify(struct last_seen_report *report, const struct event *event);
/* Before the server is freed. Waits for room in the channel. */
void last_seen_report_stop(struct last_seen_report *report);
