/* Checks that a server's host can pass its clients' packets on. Each reports findings. */
#pragma once

#include "dtlsvpn/config/config.h"

/* Whether the clients are sent to a network or a name server that this host must forward to. */
bool gateway_needs_forwarding(const struct config *config, uint16_t version);

/* These two return whether the problem is there. They do not report one that is `known`. */

/* The flags say what the host forwards. */
bool gateway_check_forwarding(const struct config *config, bool ipv4, bool ipv6, bool known);
/* Routes and name servers behind one client that the others cannot reach. */
bool gateway_check_subnets(const struct config *config, bool known);

/* Clients' subnets and the tunnel's own networks that another link has too. The index is 0 while
 * there is no tunnel. */
void gateway_check_clashes(const struct config *config, unsigned tunnel_index);
