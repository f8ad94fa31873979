/* Opens the TCP sockets that carry a tunnel. The privileged process does so, and hands them on. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

/* Opens a server's socket. Sets `*fd` to -1, and succeeds, if `local` stands for every address of
 * an IP version that the host lacks altogether. */
MUST_CHECK bool tcp_listen(const struct endpoint *local, int *fd, struct error *error);

/* Opens a client's socket on one interface and address, and tells its port, which no other TCP
 * socket of that IP version has. The port ends in `node_choice`, if that is not 0 and one is free.
 * A mark other than 0 takes CAP_NET_ADMIN. Returns -1 and sets errno on failure. */
int tcp_open(unsigned interface_index, uint32_t mark, const struct ip_address *source,
             uint16_t node_choice, uint16_t *port);

/* Returns a socket that keeps the port of `fd` from all other use, for as long as it is open and no
 * longer: also while the closed connection lingers, a socket with SO_REUSEADDR can then bind it.
 * Returns -1 and sets errno on failure. */
int tcp_reserve_port(int fd);

/* Before it connects. Both ends then send only what every path of that IP version must carry. */
MUST_CHECK bool tcp_use_small_segments(int fd, const struct ip_address *remote);

/* Sends the SYN, and does not wait. Sets errno on failure. */
MUST_CHECK bool tcp_connect(int fd, const struct endpoint *remote);
