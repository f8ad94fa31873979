/* Finds how long a client's path may be idle before a NAT or a firewall forgets it.
 *
 * A NAT may give a forgotten client its old port again, and a firewall changes no address. So the
 * only proof is a packet from the server after a known silence (RFC 5780, 4.6). In a *trial*, the
 * client's heartbeats ask for such a *NAT probe*. The probe is a heartbeat too, so one that arrives
 * takes the place of a keep-alive, and costs nothing.
 *
 * The first trial is of the usual interval. If that fails, the search climbs from the shortest, so
 * the server can reach the client during every trial but the last. */
#pragma once

#include "dtlsvpn/base/time.h"

#include <stdbool.h>

/* Starts zeroed. */
struct keepalive {
    usec_t longest;        /* the user's setting */
    usec_t interval;       /* the longest silence that is taken to be safe; 0 before the start */
    usec_t shortened;      /* the result of the last search, if that is below `longest`; else 0 */
    usec_t presumed_until; /* while the first trial has no result; then NEVER */

    usec_t trial; /* the silence to be tested; 0 between trials */
    enum {
        TRIAL_UNASKED, /* the next heartbeat asks for the probe */
        TRIAL_WAITING, /* the server has answered that heartbeat */
        TRIAL_OVERDUE, /* the probe may still come, until the next heartbeat is answered */
    } stage;
    unsigned tries_left;
    usec_t quiet_since;
    usec_t probed_at; /* when a probe last came */

    usec_t check_at; /* when `interval` is tested again */
    usec_t raise_at; /* from when a longer one is tried after that */
    unsigned failed_raises;
};

/* Call it whenever the path has carried something, and before each heartbeat. `timeout` is the
 * path's. Returns the silence after which a heartbeat is to ask for a probe, or 0. */
usec_t keepalive_advance(struct keepalive *keepalive, usec_t longest, usec_t quiet_since,
                         usec_t timeout, usec_t now);

/* When the next heartbeat is due on a path that last worked both ways at `confirmed_at`. */
usec_t keepalive_due_at(const struct keepalive *keepalive, usec_t confirmed_at, usec_t timeout);

/* A heartbeat that asked for a probe after `silence`, or with 0 for none, has been answered. */
void keepalive_answered(struct keepalive *keepalive, usec_t silence, usec_t now);

/* A probe has come, which the server sent after `silence`. */
void keepalive_probed(struct keepalive *keepalive, usec_t silence, usec_t now);
