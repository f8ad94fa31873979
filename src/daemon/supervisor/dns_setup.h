/* Has a client's host use the tunnel's name servers, and no others. */
#pragma once

#include "dtlsvpn/host/netlink/uplinks.h"
#include "dtlsvpn/tunnel/settings.h"

#include <ev.h>

struct dns_setup;

/* Begins to withdraw what a killed daemon has left. Both pointers must outlast it; once `*stopping`
 * is set, it starts no further child. Returns NULL without memory. */
MUST_CHECK struct dns_setup *
dns_setup_start(struct ev_loop *loop, const struct uplink_policy *policy, const bool *stopping);
/* Follows the server's settings. When it returns, queries for other servers are
 * redirected; the host's DNS manager is told in the background. Logs the outcome. */
void dns_setup_update(struct dns_setup *setup, const struct settings *settings);
/* Waits until the servers are withdrawn. Accepts NULL. */
void dns_setup_stop(struct dns_setup *setup);
