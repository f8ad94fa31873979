/* Keeps a client's traffic in the tunnel: policy routing, the leak filter and the kill switch. */
#pragma once

#include "worker_process.h"

/* Decides what is left in force when the daemon ends. */
enum stop_reason {
    STOP_FAILURE_OR_RESTART, /* leaves any kill switch */
    STOP_CLEAN,              /* by SIGTERM or SIGINT; lifts an `auto` kill switch */
    STOP_DOWN,               /* by `dtlsvpn down`; lifts any */
};

struct leak_protection;

/* Sets the kill switch at once, if the profile wants one or an earlier run has left one. */
MUST_CHECK struct leak_protection *leak_protection_start(struct worker_process *worker,
                                                         const struct config *config,
                                                         const char *file, unsigned tunnel_index,
                                                         struct error *error);
/* After a reload. The next update applies it. */
void leak_protection_set_local_lan(struct leak_protection *protection, bool local_lan);
/* For the daemon's own sockets; 0 if they need none. */
uint32_t leak_protection_mark(const struct leak_protection *protection);
/* Whether traffic outside the tunnel is being stopped. */
bool leak_protection_is_in_force(const struct leak_protection *protection);
/* Makes the host match the config and the server's settings, which have no address before the first
 * connection. Routing begins with that connection. Logs each new clash with a local route. */
MUST_CHECK bool leak_protection_update(struct leak_protection *protection,
                                       const struct settings *settings, struct error *error);
/* Accepts a NULL `protection`. */
void leak_protection_stop(struct leak_protection *protection, const struct settings *settings,
                          enum stop_reason reason);
