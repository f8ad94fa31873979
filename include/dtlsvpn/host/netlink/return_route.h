/* Lets the server's answers in through an uplink that is not the default one.
 *
 * A strict reverse-path filter drops a packet unless Linux would route the reply through the
 * interface that the packet came by. So each socket gets a table with one route, through its own
 * uplink, and a rule that picks the table by the socket's port. No sysctl changes.
 *
 * The socket's own packets take that route too, whatever mark a firewall gives them. */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"

/* Before the tunnel's own rules, those of other VPNs, and mwan3's, which begin at 1001. */
enum { RETURN_ROUTE_PRIORITY = 900 };

/* For the UDP socket at `port` on `uplink`. Can be repeated, to put back what the kernel has
 * flushed; then it changes only what differs. */
MUST_CHECK bool return_route_set(const struct uplink *uplink, uint16_t port, struct error *error);

void return_route_remove(const struct uplink *uplink, uint16_t port);

/* The same for a TCP socket. */
MUST_CHECK bool return_route_set_tcp(const struct uplink *uplink, uint16_t port,
                                     struct error *error);
void return_route_remove_tcp(const struct uplink *uplink, uint16_t port);

/* Removes what a killed daemon has left: rules and tables of ours whose port nobody holds. */
void return_route_sweep(void);
