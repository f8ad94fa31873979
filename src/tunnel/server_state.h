/* What a server is made of. */
#pragma once

#include "former_names.h"
#include "listener.h"
#include "peer.h"

/* What only the first thread's server has. */
struct server_shared {
    struct registry registry;
    struct former_name *former_names;
    uint32_t generation; /* random at first, so that a restart never repeats one */
    struct server *threads[WORKERS_MAX + 1];
    struct conntrack_pool *flows[WORKERS_MAX + 1];
    struct plain_flow *plain_flows; /* a hash table: the threads of clients without CIDs */
    size_t plain_flows_kept;        /* at the last purge */
};

struct server {
    struct server_core core;
    struct server_shared *shared;
    struct listener listener;
    struct number_space *by_cid;
    struct stack *by_flow; /* for clients without CIDs */
    usec_t sweep_flows_at;
};

/* server.c */

struct number_space *server_find_space(const struct server *server, struct bytes cid,
                                       const struct flow *flow);
/* Makes a finished handshake of this thread's client a peer, or its peer's next keys. */
void server_take_stack(struct server *server, struct account *account, struct stack *stack,
                       usec_t now);

/* server_clients.c */

/* For the listener. `context` is the server. */
const struct credentials *server_identify(void *context, const struct pin *pin, uint8_t *thread);
struct caller_identity server_recognise(void *context, const struct pin *pin);
/* Tells them all, and forgets them. */
void server_clear_clients(struct server *server);

/* server_steering.c */

/* For a record that this thread has no connection for. False if no other thread or node has. */
MUST_CHECK bool server_pass_on(struct server *server, const struct flow *flow,
                               const struct record *record, uint8_t ecn);
void server_clear_plain_flows(struct server_shared *shared);
