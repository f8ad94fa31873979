/* Who may open connections into a server's tunnel from another link. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/firewall/server_firewall.h"

/* The hosts of a routed network may connect to the server's tunnel addresses, and the addresses and
 * subnets of the clients that are given the route. To be freed; NULL without memory. */
struct inbound_rule *inbound_rules_list(const struct config *config, size_t *count);
