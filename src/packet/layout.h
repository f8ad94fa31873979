/* Where the fields of IP, TCP and UDP headers lie, and how to reach them at any alignment. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/offload.h"

#include <netinet/in.h>

/* RFC 791, section 3.1 */
enum {
    IPV4_LENGTH_AT = 2,
    IPV4_ID_AT = 4,
    IPV4_FRAGMENT_AT = 6,
    IPV4_PROTOCOL_AT = 9,
    IPV4_CHECKSUM_AT = 10,
    IPV4_ADDRESSES_AT = 12,
    IPV4_HEADER_MIN = 20,
    IPV4_DONT_FRAGMENT = 0x4000,
};

/* RFC 8200, section 3 */
enum {
    IPV6_LENGTH_AT = 4,
    IPV6_PROTOCOL_AT = 6,
    IPV6_ADDRESSES_AT = 8,
    IPV6_HEADER_SIZE = 40,
};

/* RFC 9293, section 3.1 */
enum {
    TCP_SEQUENCE_AT = 4,
    TCP_ACKNOWLEDGEMENT_AT = 8,
    TCP_OFFSET_AT = 12,
    TCP_FLAGS_AT = 13,
    TCP_WINDOW_AT = 14,
    TCP_CHECKSUM_AT = 16,
    TCP_URGENT_AT = 18,
    TCP_HEADER_MIN = 20,
    TCP_SIGNATURE_MIN = 16, /* the smallest TCP-AO or MD5 option in use */
};

enum {
    TCP_FIN = 0x01,
    TCP_SYN = 0x02,
    TCP_RST = 0x04,
    TCP_PSH = 0x08,
    TCP_ACK = 0x10,
    TCP_ECE = 0x40,
    TCP_CWR = 0x80,
};

/* RFC 768; offload.h has the checksum's offset. */
enum { UDP_LENGTH_AT = 4, UDP_HEADER_SIZE = 8 };

/* TCP, UDP and SCTP all begin with them. */
enum { PORTS_SIZE = 4 };

static inline uint16_t load_u16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t load_u32(const uint8_t *at)
{
    return (uint32_t)load_u16(at) << 16 | load_u16(at + 2);
}

static inline void store_u16(uint8_t *at, uint16_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static inline void store_u32(uint8_t *at, uint32_t value)
{
    store_u16(at, (uint16_t)(value >> 16));
    store_u16(at + 2, (uint16_t)value);
}

static inline bool is_ipv4(const uint8_t *packet)
{
    return packet[0] >> 4 == 4;
}

/* With IPv4's options, but without IPv6's extension headers. */
static inline size_t ip_header_size(const uint8_t *packet)
{
    return is_ipv4(packet) ? (size_t)(packet[0] & 0x0f) * 4 : IPV6_HEADER_SIZE;
}

/* What follows ip_header_size(). */
static inline uint8_t ip_protocol(const uint8_t *packet)
{
    return packet[is_ipv4(packet) ? IPV4_PROTOCOL_AT : IPV6_PROTOCOL_AT];
}

/* IPv6's show as a protocol of their own. */
static inline bool is_ipv4_fragment(const uint8_t *packet)
{
    return is_ipv4(packet) && (load_u16(packet + IPV4_FRAGMENT_AT) & ~IPV4_DONT_FRAGMENT);
}

/* The source address and the destination address, end to end. */
static inline struct bytes ip_addresses(const uint8_t *packet)
{
    return is_ipv4(packet)
               ? (struct bytes){packet + IPV4_ADDRESSES_AT, 2 * sizeof(struct in_addr)}
               : (struct bytes){packet + IPV6_ADDRESSES_AT, 2 * sizeof(struct in6_addr)};
}

/* Where the payload begins after a TCP header at `tcp_start`, or 0 if no whole one is there. */
static inline size_t tcp_payload_start(struct bytes packet, size_t tcp_start)
{
    if (tcp_start + TCP_HEADER_MIN > packet.size)
        return 0;
    size_t size = (size_t)(packet.data[tcp_start + TCP_OFFSET_AT] >> 4) * 4;
    return size >= TCP_HEADER_MIN && tcp_start + size <= packet.size ? tcp_start + size : 0;
}

/* The same for UDP. */
static inline size_t udp_payload_start(struct bytes packet, size_t udp_start)
{
    return udp_start + UDP_HEADER_SIZE <= packet.size ? udp_start + UDP_HEADER_SIZE : 0;
}

static inline uint16_t checksum_offset_of(bool udp)
{
    return udp ? UDP_CHECKSUM_AT : TCP_CHECKSUM_AT;
}
