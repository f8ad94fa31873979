/* Keeps a client's traffic in the tunnel: the full tunnel and the kill switch. */
#pragma once

#include "supervisor.h"

struct confinement;

/* Sets the kill switch at once, if the profile wants one or an earlier daemon has left one. With
 * neither that nor a full tunnel, it only clears away what a killed daemon has left. */
MUST_CHECK struct confinement *confinement_start(struct supervisor *supervisor,
                                                 struct error *error);
/* For the daemon's own sockets; 0 if they need none. */
uint32_t confinement_mark(const struct confinement *confinement);
/* Whether traffic outside the tunnel is being stopped. */
bool confinement_is_in_force(const struct confinement *confinement);
/* Follows the host, the config and the server's settings, which have no address before the first
 * connection. A full tunnel begins with that connection. */
MUST_CHECK bool confinement_update(struct confinement *confinement, const struct settings *settings,
                                   struct error *error);
/* Leaves a kill switch unless `lift`. Accepts NULL. */
void confinement_stop(struct confinement *confinement, bool lift);
