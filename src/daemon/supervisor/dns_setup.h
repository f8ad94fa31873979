/* Has a client's host use the tunnel's name servers, and no others. */
#pragma once

#include "supervisor.h"

struct dns_setup;

/* Begins to withdraw what a killed daemon has left. Returns NULL without memory. */
MUST_CHECK struct dns_setup *dns_setup_start(struct supervisor *supervisor);
/* Follows the server's settings. When it returns, queries for other servers are
 * redirected; the host's DNS manager is told in the background. Logs the outcome. */
void dns_setup_update(struct dns_setup *setup, const struct settings *settings);
/* Waits until the servers are withdrawn. Accepts NULL. */
void dns_setup_stop(struct dns_setup *setup);
