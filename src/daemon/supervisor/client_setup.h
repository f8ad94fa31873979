/* All that a client's supervisor does to its host. */
#pragma once

#include "host_setup.h"
#include "invocation.h"
#include "worker_process.h"

#include <jansson.h>

struct client_setup;

/* Called when the host has been set up for the server's settings. */
typedef void client_setup_callback(void *context, const struct settings *settings);

/* All arguments must outlast it; `config` too, for the settings that no reload changes. */
MUST_CHECK struct client_setup *
client_setup_start(struct worker_process *worker, const struct invocation *invocation,
                   const struct config *config, const struct tun *tun,
                   client_setup_callback *on_applied, void *context, struct error *error);
/* False if it is not a request that the profile allows. */
MUST_CHECK bool client_setup_take_request(struct client_setup *setup, uint8_t request,
                                          struct bytes body);
/* For `dtlsvpn portal`: see bypass_sockets_admit(). */
MUST_CHECK json_t *client_setup_admit_portal(struct client_setup *setup, const char *link,
                                             int connection, struct error *error);
/* After a reload. The host follows in the background. */
void client_setup_set_config(struct client_setup *setup, const struct config *config);
/* Restores the host, except for a kill switch that outlasts such a stop. Accepts NULL. */
void client_setup_stop(struct client_setup *setup, enum stop_reason reason);
