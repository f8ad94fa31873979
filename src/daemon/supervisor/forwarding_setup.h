/* Keeps the host forwarding the tunnel's packets, at either end, whatever else changes on it. */
#pragma once

#include "dtlsvpn/host/firewall/forwarding.h"

#include <ev.h>

struct forwarder;

/* Once `*stopping` is set, it no longer follows changes of the host. */
MUST_CHECK struct forwarder *forwarder_new(struct ev_loop *loop, unsigned tunnel_index,
                                           const bool *stopping, struct error *error);

/* For a server: all of the tunnel's packets of these IP versions. */
MUST_CHECK bool forwarder_set_versions(struct forwarder *forwarder, bool ipv4, bool ipv6,
                                       struct error *error);
/* For a client: those between the tunnel and its subnets, which may be none. Logs a failure. */
void forwarder_set_subnets(struct forwarder *forwarder, const struct prefix *subnets, size_t count);

/* As forwarding_is_on(). */
bool forwarder_is_on(const struct forwarder *forwarder, uint16_t version);

/* Restores the host. Accepts NULL. */
void forwarder_free(struct forwarder *forwarder);
