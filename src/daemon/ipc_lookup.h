/* The body of TO_WORKER_LOOKUP. The supervisor answers a TO_SUPERVISOR_LOOKUP with one of these for
 * each socket to a name server, and then a last one without a socket. */
#pragma once

#include "dtlsvpn/host/dns/name_sources.h"

struct ipc_lookup {
    uint8_t endpoint;
    struct ip_address addresses[SERVER_ADDRESSES_MAX]; /* from the hosts file, which comes first */
    size_t address_count;
    struct search_names names;
};
