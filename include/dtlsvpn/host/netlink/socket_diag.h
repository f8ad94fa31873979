/* Ends other programs' connections, as `ss --kill` does. */
#pragma once

#include "dtlsvpn/base/address.h"

/* Aborts each connected TCP or UDP socket that sends from this IPv6 address. Unlike IPv4, IPv6 goes
 * on sending from an address that the host has lost, by whichever route is left. Does nothing on a
 * kernel without CONFIG_INET_DIAG_DESTROY. */
void socket_diag_abort(const struct ip_address *source);
