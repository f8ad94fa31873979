/* Accepts a server's TCP connections, and closes those that no client is behind. */
#pragma once

#include "io_loop.h"

struct tcp_listener;

/* Raises the process's limit on descriptors, so it comes before the sandbox. */
MUST_CHECK struct tcp_listener *tcp_listener_new(struct io_loop *io_loop, struct error *error);
/* Accepts NULL. */
void tcp_listener_free(struct tcp_listener *listener);

/* Takes over a descriptor from tcp_listen(): one for each IP version at most. */
void tcp_listener_add_socket(struct tcp_listener *listener, int fd);
