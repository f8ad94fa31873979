/* What the tunnel needs to know about an inner IP packet. */
#pragma once

#include "dtlsvpn/base/address.h"

struct ip_ends {
    struct ip_address source;
    struct ip_address destination;
};

/* Fails unless `packet` is IPv4 or IPv6, with a whole header whose length field is its size. */
MUST_CHECK bool ip_read_ends(struct bytes packet, struct ip_ends *ends);
