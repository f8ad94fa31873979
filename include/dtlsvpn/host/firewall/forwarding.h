/* Has the host forward a tunnel's packets, and nothing more than it did, for as long as a daemon
 * needs it to. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

struct forwarding_plan {
    unsigned tunnel_index;
    bool ipv4;
    bool ipv6;
    const struct prefix *subnets; /* a client's: all that it forwards for, in each of those */
    size_t subnet_count;
    const unsigned *subnet_links; /* the indexes of links that are known to lead there */
    size_t subnet_link_count;
};

struct forwarding;

/* NULL without memory. */
struct forwarding *forwarding_new(void);

/* Makes the host match; call it again when the host's links, sysctls or firewall have changed.
 *
 * Where the host does not forward, it sets a filter and then the sysctls. It lifts that filter once
 * another program has turned forwarding on for the whole host. A link that takes its route from
 * router advertisements keeps doing so. What it changes is noted in the run-state directory, so
 * that after a crash, or with several daemons, the last to stop still puts it back.
 *
 * For a version that is not wanted, it puts back what a killed daemon has left. */
MUST_CHECK bool forwarding_set(struct forwarding *forwarding, const struct forwarding_plan *plan,
                               struct error *error);

/* Whether packets of IP version 4 or 6 are forwarded for this daemon's tunnel. */
bool forwarding_is_on(const struct forwarding *forwarding, uint16_t version);

/* Whether they are for all links, as the sysctls say. */
bool forwarding_is_on_for_host(uint16_t version);

/* Restores the host. Accepts NULL. */
void forwarding_free(struct forwarding *forwarding);

/* Puts back what killed daemons have left. */
void forwarding_sweep(void);

/* Non-blocking sockets, or -1. The first has a datagram after each new link or change of those
 * sysctls, and the second after each change of a route. */
MUST_CHECK int forwarding_watch_sysctls(void);
MUST_CHECK int forwarding_watch_routes(void);
