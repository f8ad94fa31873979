/* A server's forwarding, NAT and firewall rules, and its watch on the host's own rules. */
#pragma once

#include "supervisor.h"

MUST_CHECK struct gateway *gateway_new(struct supervisor *supervisor, struct error *error);
/* Puts the supervisor's config into force. */
MUST_CHECK bool gateway_apply(struct gateway *gateway, struct error *error);
/* Restores the host. Accepts NULL. */
void gateway_free(struct gateway *gateway);
