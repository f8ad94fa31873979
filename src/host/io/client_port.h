/* Binds a client's socket to its uplink, its source address and a port. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

/* `type` is that of `fd`. No other socket of that type and IP version has the port, whatever its
 * address and link, so the port can stand for the socket in a routing rule. Sets errno on failure.
 */
MUST_CHECK bool client_port_bind(int fd, int type, unsigned interface_index, uint32_t mark,
                                 const struct ip_address *source, uint16_t node_choice,
                                 uint16_t *port);
