/* Finds routes that a server pushes to its clients although it would drop their packets. */
#pragma once

#include "dtlsvpn/config/config.h"

/* Finds a route or name server that only `client-to-client` would let anyone reach, if that is off.
 * Returns the client that it is behind, or NULL. */
const struct config_client *route_conflicts_find(const struct config *config, struct prefix *route);
