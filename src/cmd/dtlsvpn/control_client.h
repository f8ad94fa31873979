/* Asking a running daemon something. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <jansson.h>

/* One line from the daemon. */
struct answer {
    char *line; /* as it came, with its newline */
    size_t capacity;
    json_t *object;
};

/* Sends `request` to the daemon at `control`, or with NULL to the one that runs, and reads its one
 * answer. An answer of {"error": ...} is a failure. Free the answer after a failure too. */
MUST_CHECK bool daemon_ask(const char *control, const char *request, unsigned timeout_seconds,
                           struct answer *answer, struct error *error);

void answer_free(struct answer *answer);
