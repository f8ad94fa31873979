/* The firewall of the program's network namespace, which hands its packets to the relay. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/host/netlink/closed_network.h"

/* Of the relay's transparent listeners, at the loopback addresses. */
enum { RELAY_PORT = 4433 };

MUST_CHECK bool relay_filter_set(const struct closed_network *network, struct error *error);
