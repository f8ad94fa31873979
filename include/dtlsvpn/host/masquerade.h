/* Source NAT for what a host forwards out of a tunnel.
 *
 * The rules are in an nftables table named after the tunnel's interface, so whoever holds that
 * interface may replace or remove it. */
#pragma once

#include "dtlsvpn/base/error.h"

bool masquerade_is_set(const char *interface);
/* With `one_way`, other networks can only answer the tunnel, or use a port that is forwarded. */
MUST_CHECK bool masquerade_set(const char *interface, bool one_way, struct error *error);
/* There need be none. */
void masquerade_remove(const char *interface);
/* Removes those whose interfaces have gone. */
void masquerade_sweep(void);
