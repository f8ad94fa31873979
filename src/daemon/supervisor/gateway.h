/* A server's forwarding, NAT and firewall rules, and its watch on the host's own rules. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/io/tun.h"

#include <ev.h>

struct gateway;

/* `stopping` is as for forwarding_setup_new(). */
MUST_CHECK struct gateway *gateway_new(struct ev_loop *loop, const struct config *config,
                                       const struct tun *tun, const bool *stopping,
                                       struct error *error);
/* After a reload. Changes nothing on the host. */
void gateway_set_config(struct gateway *gateway, const struct config *config);
/* Makes the host match the config. */
MUST_CHECK bool gateway_apply(struct gateway *gateway, struct error *error);
/* Restores the host. Accepts NULL. */
void gateway_free(struct gateway *gateway);
