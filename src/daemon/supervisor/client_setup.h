/* All that a client's supervisor does to its host. */
#pragma once

#include "supervisor.h"

MUST_CHECK struct client_setup *client_setup_start(struct supervisor *supervisor,
                                                   struct error *error);
/* False if it is not a request that the profile allows. */
MUST_CHECK bool client_setup_grant(struct client_setup *client_setup, uint8_t request,
                                   struct bytes body);
/* The supervisor has a new config. */
void client_setup_reload(struct client_setup *client_setup);
/* Leaves the host as it was, but for what still holds traffic back. Accepts NULL. */
void client_setup_stop(struct client_setup *client_setup);
