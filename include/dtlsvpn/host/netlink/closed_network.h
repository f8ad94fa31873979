/* Sets up a new network namespace that no packet can leave. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

/* Gives it a link with this name and address, so that its programs take themselves to be online.
 * Their packets to any address of that IP version are delivered in the namespace itself. */
MUST_CHECK bool closed_network_set_up(const char *link, const struct ip_address *local,
                                      struct error *error);
