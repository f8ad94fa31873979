/* A raw ICMPv6 socket for router solicitations and advertisements (RFC 4861), on all links.
 *
 * Netlink would not do. It has an advertisement's options only where the kernel configures the link
 * itself, and NetworkManager and systemd-networkd turn that off. */
#pragma once

#include "dtlsvpn/base/address.h"

/* One as it came, unchecked but for its checksum. */
struct router_advertisement {
    size_t size;
    unsigned link_index;
    int hop_limit;
    struct ip_address source;
    uint8_t bytes[1500];
};

/* Needs CAP_NET_RAW. Returns a non-blocking socket, or -1 and sets errno. */
MUST_CHECK int router_discovery_open(void);

/* Asks a link's routers to advertise now. A failure is like a loss. */
void router_discovery_solicit(int fd, unsigned link_index);

/* False if none was waiting, or it was too large. */
MUST_CHECK bool router_discovery_receive(int fd, struct router_advertisement *advertisement);
