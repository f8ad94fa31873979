/* A daemon's leak filter and kill switch, from its start to what it leaves behind. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/firewall/leak_filter.h"

/* Decides what is left in force when the daemon ends. */
enum stop_reason {
    STOP_FAILURE_OR_RESTART, /* leaves any kill switch */
    STOP_CLEAN,              /* by SIGTERM or SIGINT; lifts an `auto` kill switch */
    STOP_DOWN,               /* by `dtlsvpn down`; lifts any */
};

struct leak_protection;

/* Claims the leak filter, if the profile needs it or it takes over a kill switch. `inherited` tells
 * whether an earlier run has left one. */
MUST_CHECK struct leak_protection *leak_protection_start(struct worker_process *worker,
                                                         const struct config *config,
                                                         const char *file, bool *inherited,
                                                         struct error *error);
/* The profile's, or an earlier run's that lasts longer. */
enum kill_switch leak_protection_kill_switch(const struct leak_protection *protection);
/* Does nothing for a tunnel that needs no filter. The plan must outlast `protection`. */
MUST_CHECK bool leak_protection_set(struct leak_protection *protection,
                                    struct leak_filter_plan *plan, struct error *error);
/* Whether traffic outside the tunnel is being stopped. */
bool leak_protection_is_in_force(const struct leak_protection *protection);
/* Accepts NULL. */
void leak_protection_stop(struct leak_protection *protection, enum stop_reason reason);
