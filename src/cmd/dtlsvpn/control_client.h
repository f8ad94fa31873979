/* The client's side of a daemon's control socket. */
#pragma once

#include "command.h"

#include "dtlsvpn/host/io/control_folder.h"

#include <jansson.h>

/* The daemons that the command line means: the one at --control, those of a profile, or all. Fails
 * if there is none. Free the list in any case. */
MUST_CHECK bool control_find_all(const struct arguments *arguments, enum control_scope scope,
                                 struct control_list *list, struct error *error);
/* The same, but fails if there are several. */
MUST_CHECK bool control_find_one(const struct arguments *arguments, enum control_scope scope,
                                 struct control_path *path, struct error *error);

/* One line from the daemon. */
struct control_reply {
    char *line; /* as it came, with its newline */
    size_t capacity;
    json_t *object;
};

/* Sends `request` to the daemon at `control`, and reads its one reply. A reply of {"error": ...} is
 * a failure. Free the reply after a failure too. */
MUST_CHECK bool control_ask(const char *control, const char *request, unsigned timeout_seconds,
                            struct control_reply *reply, struct error *error);

/* The same, to the one daemon that the command line means. */
MUST_CHECK bool control_ask_one(const struct arguments *arguments, enum control_scope scope,
                                const char *request, unsigned timeout_seconds,
                                struct control_reply *reply, struct error *error);

/* Like control_ask(), but returns the connection, to be closed, or NULL. */
MUST_CHECK FILE *control_open(const char *control, const char *request, unsigned timeout_seconds,
                              struct control_reply *reply, struct error *error);

void control_reply_free(struct control_reply *reply);
