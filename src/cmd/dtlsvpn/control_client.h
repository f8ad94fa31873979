/* The client's side of a daemon's control socket. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <jansson.h>

/* One line from the daemon. */
struct control_reply {
    char *line; /* as it came, with its newline */
    size_t capacity;
    json_t *object;
};

/* Sends `request` to the daemon at `control`, or with NULL to the one that runs, and reads its one
 * reply. A reply of {"error": ...} is a failure. Free the reply after a failure too. */
MUST_CHECK bool control_ask(const char *control, const char *request, unsigned timeout_seconds,
                            struct control_reply *reply, struct error *error);

/* The same, but returns the connection, to be closed, or NULL. */
MUST_CHECK FILE *control_open(const char *control, const char *request, unsigned timeout_seconds,
                              struct control_reply *reply, struct error *error);

void control_reply_free(struct control_reply *reply);
