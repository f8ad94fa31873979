/* Lets the answers to a bypass's sockets pass a strict reverse-path filter, on a link that is not
 * the default one. Those sockets take their ports from a range that Linux by default leaves alone.
 *
 * One that a killed daemon has left opens nothing: it only concerns packets from the link's own
 * address, which a leak filter stops. */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"

enum { BYPASS_PORT_FIRST = 61440, BYPASS_PORT_LAST = 65534 };

/* The main table has a copy of each split tunnel's routes, which even a socket with `mark` follows.
 * If one leads to `destination`, finds the link that the host would take without them. Otherwise
 * the link's index is 0. Fails if there is no way but a tunnel. */
MUST_CHECK bool bypass_route_find_detour(const struct ip_address *destination, uint32_t mark,
                                         struct uplink *link);

/* Can be repeated, to put back what was deleted. Does nothing for IPv6, which has no such filter.
 */
MUST_CHECK bool bypass_route_set(const struct uplink *uplink, struct error *error);

/* Removes those of all links. A daemon that still needs one hears of it, and sets it again. */
void bypass_route_sweep(void);
