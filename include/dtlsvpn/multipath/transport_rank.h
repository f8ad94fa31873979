/* The order of a client's UDP paths and TCP routes together. */
#pragma once

#include "dtlsvpn/multipath/failover.h"

/* `specs` has the UDP ones first, and each kind is ranked by itself, from 0 and best first. Gives
 * them all ranks on one scale: TCP on a link comes after UDP on every other, but before UDP on a
 * metered link that is less preferred. */
void transport_rank(struct path_spec *specs, size_t udp_count, size_t count);
