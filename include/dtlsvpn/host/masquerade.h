/* Source NAT for what a host forwards out of a tunnel.
 *
 * The rule is in an nftables table named after the tunnel's interface, so whoever holds that
 * interface may replace or remove it. */
#pragma once

#include "dtlsvpn/base/error.h"

bool masquerade_is_set(const char *interface);
MUST_CHECK bool masquerade_set(const char *interface, struct error *error);
/* There need be none. */
void masquerade_remove(const char *interface);
