/* Accepts a server's TCP connections, and closes those that no client is behind. */
#pragma once

#include "io_loop.h"

struct tcp_listener;

/* Raises the process's limit on descriptors, so it comes before the sandbox. Each thread of a
 * server with so many `workers` has one, and its share of the descriptors. */
MUST_CHECK struct tcp_listener *tcp_listener_new(struct io_loop *io_loop, size_t workers,
                                                 struct error *error);
/* Accepts NULL. */
void tcp_listener_free(struct tcp_listener *listener);

/* Takes over a descriptor from tcp_listen(): one for each IP version at most. */
void tcp_listener_add_socket(struct tcp_listener *listener, int fd);
/* New connections are refused from then on. Accepts NULL. */
void tcp_listener_close_sockets(struct tcp_listener *listener);

/* Gives the stream with this id, if it still has it, to another thread's listener. That thread is
 * held, and this is not the stream's turn. */
void tcp_listener_move(struct tcp_listener *from, uint32_t id, struct tcp_listener *to);
/* Closes the stream with this id, if it still has it. This is not the stream's turn. */
void tcp_listener_hang_up(struct tcp_listener *listener, uint32_t id);
