/* Sets up a new network namespace that no packet can leave. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

#include <net/if.h>

struct closed_network {
    char link[IFNAMSIZ];
    struct ip_address addresses[2]; /* at most one of each IP version */
    size_t address_count;
};

/* The first step in any such namespace. */
MUST_CHECK bool closed_network_bring_up_loopback(struct error *error);

/* Gives it a link with this name and these addresses, so that its programs take themselves to be
 * online. Their packets to any address of those IP versions are delivered in the namespace itself.
 * Leaves out IPv6 where it is turned off. */
MUST_CHECK bool closed_network_set_up(const struct closed_network *network, struct error *error);
