/* The daemons that run the server's folder of a command: the one at --control, or else all that
 * were started on its server.conf. There may be none. */
#pragma once

#include "control_client.h"

/* Free the list in any case. */
MUST_CHECK bool running_server_find(const struct arguments *arguments, struct control_list *list,
                                    struct error *error);

/* Gives the reply's array of peers, or NULL. Free the reply in any case. */
MUST_CHECK json_t *running_server_peers(const struct control_entry *daemon,
                                        struct control_reply *reply, struct error *error);

struct reload_result {
    size_t count;      /* of daemons */
    char waiting[512]; /* the changes that take a restart, or empty */
};

/* Has each read its files again. */
MUST_CHECK bool running_server_reload(const struct arguments *arguments,
                                      struct reload_result *result, struct error *error);

enum client_presence { CLIENT_ABSENT, CLIENT_PRESENT };

/* Has each read its files again, and fails unless the operand's client is then as `expected`.
 * `found` says whether there was any to ask. */
MUST_CHECK bool running_server_confirm(const struct arguments *arguments,
                                       enum client_presence expected, bool *found,
                                       struct error *error);

/* For a command that shuts a key out: says what running_server_confirm() has found. */
void running_server_print_shut_out(bool found, const char *what);
