/* Passes on the TCP, UDP and pings of the programs in a closed network namespace, over sockets from
 * a daemon. It is their only way out, and it reads nothing of what their TCP and UDP carry. */
#pragma once

#include "outside.h"

#include "dtlsvpn/host/netlink/closed_network.h"

#include <ev.h>

struct relay;

/* Takes the traffic of this process's namespace. Only this call needs privilege. */
MUST_CHECK struct relay *relay_start(struct ev_loop *loop, const struct outside *outside,
                                     const struct closed_network *network, struct error *error);
/* Whether the programs may have sent something that it has yet to pass on. */
bool relay_has_backlog(const struct relay *relay);
/* Accepts NULL. */
void relay_stop(struct relay *relay);
