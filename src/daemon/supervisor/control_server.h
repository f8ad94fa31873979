/* The daemon's end of the control socket (host/io/control_socket.h). */
#pragma once

#include "invocation.h"
#include "restart_needed.h"
#include "worker_process.h"

#include <jansson.h>

struct control_server;

/* They may be called from the nested loop (nested_loop.h). */
struct control_server_callbacks {
    void (*on_down)(void *context);
    void (*on_reload)(void *context);
    /* Also for `bypass`, with a NULL `link`. Returns the answer, or NULL. `connection` is closed
     * afterwards, so it keeps a copy. */
    json_t *(*on_portal)(void *context, const char *link, int connection, struct error *error);
    uint64_t (*count_tun_drops)(void *context);
    void *context;
};

MUST_CHECK struct control_server *control_server_open(struct worker_process *worker,
                                                      const struct invocation *invocation,
                                                      struct control_server_callbacks callbacks,
                                                      struct error *error);
/* Opens the socket to a `control-group`, which may be CONTROL_NO_GROUP. */
MUST_CHECK bool control_server_set_group(struct control_server *server, gid_t group,
                                         struct error *error);

/* A reload begins. It counts for those who have asked so far; later callers wait for the next. */
void control_server_begin_reload(struct control_server *server);
/* Answers those callers: with `error`, or if that is NULL, with `restart`. */
void control_server_end_reload(struct control_server *server, const struct restart_needed *restart,
                               const struct error *error);

/* Answers all who still wait. Accepts NULL. */
void control_server_close(struct control_server *server);
