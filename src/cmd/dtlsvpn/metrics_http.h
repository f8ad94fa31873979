/* Answers one scrape, on a connection that systemd or socat has accepted. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <jansson.h>

/* Gives up all privilege and enters the sandbox, and only then reads a request from standard input.
 * `statuses` is as for metrics_print_profiles(). A caller that stalls ends the process. */
MUST_CHECK bool metrics_http_answer(json_t *statuses, struct error *error);
