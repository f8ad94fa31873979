/* Lets the answers to a bypass's sockets pass a strict reverse-path filter, on a link that is not
 * the default one. Those sockets take their ports from a range that Linux by default leaves alone.
 *
 * One that a killed daemon has left opens nothing: it only concerns packets from the link's own
 * address, which a leak filter stops. */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"

enum { BYPASS_PORT_FIRST = 61440, BYPASS_PORT_LAST = 65534 };

/* Can be repeated, to put back what was deleted. Does nothing for IPv6, which has no such filter.
 */
MUST_CHECK bool bypass_route_set(const struct uplink *uplink, struct error *error);

/* Removes those of all links. A daemon that still needs one hears of it, and sets it again. */
void bypass_route_sweep(void);
