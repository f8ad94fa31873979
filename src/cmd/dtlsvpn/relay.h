/* Passes on the TCP and UDP of the programs in a closed network namespace, over sockets from the
 * daemon. It is their only way out, and it parses none of their traffic. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/host/dns/name_sources.h"

#include <ev.h>

/* A query to port 53 of 127.0.0.N goes to the Nth name server, and any other to the first. */
#define RELAY_NAME_SERVER_FORMAT "127.0.0.%zu"

struct relay;

/* Takes the traffic of this process's namespace, which `local` is the address of. Only this call
 * needs privilege. `daemon` is a connection that hands out sockets, and stays the caller's. */
MUST_CHECK struct relay *relay_start(struct ev_loop *loop, int daemon,
                                     const struct ip_address *local,
                                     const struct name_servers *servers, struct error *error);
/* Accepts NULL. */
void relay_stop(struct relay *relay);
