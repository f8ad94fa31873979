/* Gives `dtlsvpn portal` and `dtlsvpn bypass` sockets that go round the tunnels and pass the leak
 * filter, for as long as they keep their connection to the control socket
 * (host/io/control_socket.h). Those of `portal` are tied to one link. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/netlink/uplinks.h"

#include <jansson.h>

struct bypass_sockets;

/* `policy` and `settings` must outlast it. Returns NULL without memory. */
MUST_CHECK struct bypass_sockets *bypass_sockets_start(struct worker_process *worker,
                                                       const struct uplink_policy *policy,
                                                       const struct settings *settings);
/* Serves a copy of the connection from now on. An empty `link` means the preferred one, and NULL is
 * for `bypass`. Returns the answer for the caller, or NULL. It may be called from the nested loop.
 */
MUST_CHECK json_t *bypass_sockets_admit(struct bypass_sockets *sockets, const char *link,
                                        int connection, struct error *error);
/* Whether `portal` is being served. */
bool bypass_sockets_are_in_use(const struct bypass_sockets *sockets);
/* After the links have changed. */
void bypass_sockets_review(struct bypass_sockets *sockets);
/* Accepts NULL. */
void bypass_sockets_stop(struct bypass_sockets *sockets);
