/* The body of ORDER_LOOKUP. A REQUEST_LOOKUP, whose body is an endpoint's index as a byte, gets one
 * of these with each socket to a name server, and then a last one without a socket. */
#pragma once

#include "dtlsvpn/host/dns/name_sources.h"

struct lookup_order {
    uint8_t endpoint;
    struct ip_address addresses[SERVER_ADDRESSES_MAX]; /* from the hosts file, which comes first */
    size_t address_count;
    struct search_names names;
};
