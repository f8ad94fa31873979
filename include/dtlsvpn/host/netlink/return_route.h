/* Lets the server's answers in through an uplink that is not the default one.
 *
 * With strict rp_filter, Linux drops an IPv4 packet unless it would route the reply through the
 * interface that the packet came by. So each socket gets a table with one route, through its own
 * uplink, and a rule that picks the table by the socket's port. No sysctl changes. */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"

/* For the UDP socket at `port` on `uplink`. Can be repeated, to follow a new gateway or to put back
 * what the kernel has flushed; then it changes only what differs. Does nothing for IPv6. */
MUST_CHECK bool return_route_set(const struct uplink *uplink, uint16_t port, struct error *error);

void return_route_remove(const struct uplink *uplink, uint16_t port);

/* The same for a TCP socket. */
MUST_CHECK bool return_route_set_tcp(const struct uplink *uplink, uint16_t port,
                                     struct error *error);
void return_route_remove_tcp(const struct uplink *uplink, uint16_t port);

/* Removes what a killed daemon has left: rules and tables of ours whose port nobody holds. */
void return_route_sweep(void);
