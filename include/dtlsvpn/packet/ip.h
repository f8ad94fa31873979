/* What the tunnel needs to know about an inner IP packet. */
#pragma once

#include "dtlsvpn/base/address.h"

struct ip_ends {
    struct ip_address source;
    struct ip_address destination;
};

/* Fails unless `packet` is IPv4 or IPv6, with a whole header whose length field is its size. */
MUST_CHECK bool ip_read_ends(struct bytes packet, struct ip_ends *ends);

/* Sets the length field of a whole header, and recomputes IPv4's header checksum. */
void ip_set_size(uint8_t *header, size_t packet_size);

/* The sum (see checksum.h) of the pseudo-header for the protocol that follows `header` directly. */
uint32_t ip_pseudo_header_sum(const uint8_t *header, size_t transport_size);

/* The same for all packets of one flow: its addresses, its protocol, and its ports if they show. */
uint32_t ip_flow_hash(struct bytes packet, uint32_t secret);

enum traffic_kind {
    TRAFFIC_TCP_DATA,
    TRAFFIC_TCP_ACK,   /* it has no payload, and a later one makes up for it */
    TRAFFIC_REAL_TIME, /* by its DSCP */
    TRAFFIC_SCTP,
    TRAFFIC_OTHER,
};

enum traffic_kind ip_traffic_kind(struct bytes packet);

/* Whether its DSCP says so, whatever its protocol. */
bool ip_is_real_time(const uint8_t *header);
bool ip_is_udp(const uint8_t *header);
