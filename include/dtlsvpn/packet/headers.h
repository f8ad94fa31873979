/* What a packet filter needs from an inner packet's IP and transport headers. */
#pragma once

#include "dtlsvpn/base/address.h"

#include <netinet/in.h>

/* Without padding, so it compares and hashes as memory. */
struct five_tuple {
    struct ip_address source;
    struct ip_address destination;
    uint16_t source_port; /* of an ICMP echo, both hold its identifier; 0 where there are none */
    uint16_t destination_port;
    uint16_t protocol;
};

enum packet_kind {
    PACKET_DATAGRAM,    /* UDP, SCTP, and any protocol that is not told apart here */
    PACKET_TCP_OPEN,    /* SYN */
    PACKET_TCP_ACCEPT,  /* SYN and ACK */
    PACKET_TCP_CLOSE,   /* FIN or RST */
    PACKET_TCP_SEGMENT, /* any other */
    PACKET_ECHO_REQUEST,
    PACKET_ECHO_REPLY,
    PACKET_ICMP_ERROR,
    PACKET_ICMP_OTHER,
    PACKET_LATER_FRAGMENT, /* it has no transport header */
};

struct headers {
    enum packet_kind kind;
    struct five_tuple tuple;
    struct five_tuple quoted; /* of the packet that an ICMP error is about */
    bool fragmented;
    uint32_t fragment_id;
};

/* Fails if the headers are cut short, or if they do not show where the packet will end up: it has a
 * source route, or is fragmented so that its transport header is hidden or can be overwritten. */
MUST_CHECK bool headers_read(struct bytes packet, struct headers *headers);

/* The start of a TCP or UDP packet that is whole and has no IP options. Starts zeroed. */
struct header_copy {
    uint8_t bytes[40 + 14]; /* as far as TCP's flags */
    uint8_t size;           /* 0 after any other packet */
};

/* `packet` has passed headers_read(). */
void header_copy_take(struct header_copy *copy, struct bytes packet);

/* Whether headers_read() would find the same in `packet`. It is several times quicker. */
bool header_copy_matches(const struct header_copy *copy, struct bytes packet);

/* The tuple of a packet that answers it. */
static inline struct five_tuple five_tuple_reversed(const struct five_tuple *tuple)
{
    return (struct five_tuple){tuple->destination, tuple->source, tuple->destination_port,
                               tuple->source_port, tuple->protocol};
}

static inline bool protocol_has_ports(uint16_t protocol)
{
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
}
