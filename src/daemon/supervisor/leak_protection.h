/* Keeps a client's traffic in the tunnel: policy routing, the fence and the kill switch. */
#pragma once

#include "supervisor.h"

struct confinement;

/* Sets the kill switch at once, if the profile wants one or an earlier run has left one. */
MUST_CHECK struct confinement *confinement_start(struct supervisor *supervisor,
                                                 struct error *error);
/* For the daemon's own sockets; 0 if they need none. */
uint32_t confinement_mark(const struct confinement *confinement);
/* Whether traffic outside the tunnel is being stopped. */
bool confinement_is_in_force(const struct confinement *confinement);
/* Makes the host match the config and the server's settings, which have no address before the first
 * connection. Routing begins with that connection. Logs each new clash with a local route. */
MUST_CHECK bool confinement_update(struct confinement *confinement, const struct settings *settings,
                                   struct error *error);
/* What stays depends on why the supervisor stops. Accepts a NULL `confinement`. */
void confinement_stop(struct confinement *confinement, const struct settings *settings);
