/* The body of TO_WORKER_LOOKUP. The supervisor answers a TO_SUPERVISOR_LOOKUP with one of these for
 * each socket to a name server, and then a last one without a socket. */
#pragma once

#include "dtlsvpn/host/dns/name_sources.h"

#include <net/if.h>

/* Which way a socket's queries go. */
struct lookup_route {
    char link[IFNAMSIZ]; /* empty if the kernel chooses, as for a name server on this host */
    uint16_t ip_version;
};

struct ipc_lookup {
    uint32_t generation; /* counts the lists of hosts, from 1 */
    uint8_t endpoint;
    struct lookup_route route;                         /* with a socket */
    struct ip_address addresses[SERVER_ADDRESSES_MAX]; /* from the hosts file, which comes first */
    size_t address_count;
    struct search_names names;
};
