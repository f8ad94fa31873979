/* Makes a client's host match the host plan: the one place that changes it for the tunnel. */
#pragma once

#include "leak_protection.h"

#include "dtlsvpn/host/io/tun.h"

struct host_setup;

/* Sets the kill switch at once, if the profile wants one or an earlier run has left one. All
 * arguments must outlast it. */
MUST_CHECK struct host_setup *host_setup_start(struct worker_process *worker,
                                               const struct config *config, const char *file,
                                               const struct tun *tun, struct error *error);
/* After a reload; the next update applies it. It must last until the next call. */
void host_setup_set_config(struct host_setup *setup, const struct config *config);
/* The addresses of the server and the proxy. */
void host_setup_set_servers(struct host_setup *setup, const struct ip_address *list, size_t count);
/* Updates the host for new settings of the server's. Routing begins with the first. */
MUST_CHECK bool host_setup_take_settings(struct host_setup *setup, const struct settings *settings,
                                         struct error *error);
/* Follows the host's links, and puts back what another program has deleted. */
MUST_CHECK bool host_setup_update(struct host_setup *setup, struct error *error);

/* Those in force, which have no address before the first connection. They stay at this place. */
const struct settings *host_setup_settings(const struct host_setup *setup);
/* Whether traffic outside the tunnel is being stopped. */
bool host_setup_blocks(const struct host_setup *setup);

/* Restores the host, except for a kill switch that outlasts such a stop. Accepts NULL. */
void host_setup_stop(struct host_setup *setup, enum stop_reason reason);
