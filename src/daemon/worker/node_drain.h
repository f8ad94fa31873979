/* Keeps a node of a cluster running after it has been told to stop, until its clients have left. */
#pragma once

#include "data_threads.h"

/* Starts zeroed. */
struct node_drain {
    ev_timer check;
    struct server *server;
    struct data_threads *threads;
    usec_t ends_at;
};

/* Ends the event loop, at once if no client can leave. `listener` and `threads` may be NULL. */
void node_drain_start(struct node_drain *drain, struct io_loop *io_loop,
                      struct tcp_listener *listener, struct data_threads *threads);

static inline bool node_drain_has_begun(const struct node_drain *drain)
{
    return drain->server != NULL;
}
