/* Keeps a client's traffic in the tunnel: policy routing, the leak filter and the kill switch. */
#pragma once

#include "supervisor.h"

struct leak_protection;

/* Sets the kill switch at once, if the profile wants one or an earlier run has left one. */
MUST_CHECK struct leak_protection *leak_protection_start(struct supervisor *supervisor,
                                                         struct error *error);
/* For the daemon's own sockets; 0 if they need none. */
uint32_t leak_protection_mark(const struct leak_protection *leak_protection);
/* Whether traffic outside the tunnel is being stopped. */
bool leak_protection_is_in_force(const struct leak_protection *leak_protection);
/* Makes the host match the config and the server's settings, which have no address before the first
 * connection. Routing begins with that connection. Logs each new clash with a local route. */
MUST_CHECK bool leak_protection_update(struct leak_protection *leak_protection,
                                       const struct settings *settings, struct error *error);
/* What stays depends on why the supervisor stops. Accepts a NULL `leak_protection`. */
void leak_protection_stop(struct leak_protection *leak_protection, const struct settings *settings);
