/* What the kernel's neighbour table (ARP and neighbour discovery) knows about a host on a link. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/time.h"

/* How long ago it last answered. NEVER if it has not, if it has stopped answering, or if the kernel
 * does not ask, as on a modem's link. */
usec_t neighbour_silence(unsigned interface_index, const struct ip_address *ip);

/* Has the kernel ask one that has answered again now, as it would by itself within a minute. */
void neighbour_probe(unsigned interface_index, const struct ip_address *ip);

/* Drops the packets that the kernel holds for one that has yet to answer. */
void neighbour_drop_waiting(unsigned interface_index, const struct ip_address *ip);

/* Returns a socket that is readable when the table has changed, or -1. */
MUST_CHECK int neighbours_watch(struct error *error);
/* Discards the announcements that are waiting. */
void neighbours_drain(int fd);
