/* The kinds of lab-strangers that call over TCP. */
#pragma once

#include "support.h"

enum tcp_kind { TCP_IDLE, TCP_SLOW, TCP_HELLOS, TCP_MUTE, TCP_CRUMBS, TCP_DEAF, TCP_KIND_COUNT };

struct tcp_mob;

/* `datagram` is what TCP_DEAF sends. Returns NULL if OpenSSL fails. */
MUST_CHECK struct tcp_mob *tcp_mob_new(enum tcp_kind kind, size_t count,
                                       const struct endpoint *server, struct bytes datagram);
/* Lets the next caller take one step. Returns a new socket, for the caller to bind and to give to
 * tcp_mob_dial(), if that one has no connection; otherwise -1. */
int tcp_mob_step(struct tcp_mob *mob);
void tcp_mob_dial(struct tcp_mob *mob, int fd);
/* Prints its counts. */
void tcp_mob_end(struct tcp_mob *mob);
