/* Opens the TCP connections that a client asks for, over sockets from the supervisor. */
#pragma once

#include "endpoint_resolver.h"
#include "io_loop.h"

struct tcp_dialler;

/* Copies the settings. */
MUST_CHECK struct tcp_dialler *tcp_dialler_new(struct io_loop *io_loop,
                                               const struct config_tcp *settings,
                                               const struct endpoint_resolver *resolver,
                                               struct error *error);
/* Before the first dial, and whenever they may have changed. Accepts NULL. */
void tcp_dialler_set_servers(struct tcp_dialler *dialler, const struct rotation *learned);
/* Accepts NULL. */
void tcp_dialler_free(struct tcp_dialler *dialler);

/* For struct client_options. */
void tcp_dialler_dial(struct tcp_dialler *dialler, const struct path_spec *route,
                      const struct tcp_dial *how);
void tcp_dialler_hang_up(struct tcp_dialler *dialler, uint32_t route_id);

/* Takes a TO_WORKER_DIALLED, and its descriptor. */
void tcp_dialler_receive(struct tcp_dialler *dialler, const struct channel_message *message);

/* After the quotas have changed. Accepts NULL. */
void tcp_dialler_match_quotas(struct tcp_dialler *dialler);
