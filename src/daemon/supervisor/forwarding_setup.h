/* Keeps the host forwarding the tunnel's packets, at either end, whatever else changes on it. */
#pragma once

#include "dtlsvpn/host/firewall/forwarding.h"

#include <ev.h>

struct forwarding_setup;

/* Once `*stopping` is set, it no longer follows changes of the host. */
MUST_CHECK struct forwarding_setup *forwarding_setup_new(struct ev_loop *loop,
                                                         unsigned tunnel_index,
                                                         const bool *stopping, struct error *error);

/* For a server: all of the tunnel's packets of these IP versions. */
MUST_CHECK bool forwarding_setup_set_versions(struct forwarding_setup *setup, bool ipv4, bool ipv6,
                                              struct error *error);
/* For a client: those between the tunnel and its subnets, which may be none. Logs a failure. */
void forwarding_setup_set_subnets(struct forwarding_setup *setup, const struct prefix *subnets,
                                  size_t count);

/* As forwarding_is_on(). */
bool forwarding_setup_is_on(const struct forwarding_setup *setup, uint16_t version);

/* Restores the host. Accepts NULL. */
void forwarding_setup_free(struct forwarding_setup *setup);
