/* Has a client's host use the tunnel's name servers, and no others. */
#pragma once

#include "dtlsvpn/host/dns/dns_filter.h"

#include <ev.h>

struct dns_setup;

/* Begins to withdraw what a killed daemon has left. `stopping` must outlast it; once that is set,
 * it starts no further child. Returns NULL without memory. */
MUST_CHECK struct dns_setup *dns_setup_start(struct ev_loop *loop, unsigned tunnel_index,
                                             const bool *stopping);
/* When it returns, queries for other servers are redirected; the host's DNS manager is told in the
 * background. Logs the outcome. What has failed is tried again only with `new_settings`. */
void dns_setup_update(struct dns_setup *setup, const struct dns_filter_plan *plan,
                      bool new_settings);
/* Waits until the servers are withdrawn. Accepts NULL. */
void dns_setup_stop(struct dns_setup *setup);
