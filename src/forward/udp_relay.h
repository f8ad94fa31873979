/* Passes on the datagrams that come to one UDP socket, and their answers. Each sender has a socket
 * of its own to each target, as behind a NAT. */
#pragma once

#include "forward.h"

struct udp_relay;

/* Takes over a bound socket, unless it fails and returns NULL. With a `socks_client`, it serves
 * only that address, and each datagram has a SOCKS header that names its target. */
MUST_CHECK struct udp_relay *udp_relay_start(struct forward *forward, int fd,
                                             const struct ip_address *socks_client);

/* Accepts NULL. */
void udp_relay_stop(struct udp_relay *relay);
