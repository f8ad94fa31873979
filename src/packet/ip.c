/* Reads and updates the IP header of an inner packet. */
#include "dtlsvpn/packet/ip.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/packet/checksum.h"
#include "dtlsvpn/packet/headers.h"
#include "layout.h"

bool ip_read_ends(struct bytes packet, struct ip_ends *ends)
{
    const uint8_t *header = packet.data;
    if (packet.size < IPV4_HEADER_MIN)
        return false;

    if (is_ipv4(header)) {
        *ends = (struct ip_ends){.source.version = 4, .destination.version = 4};
        memcpy(ends->source.bytes, header + IPV4_ADDRESSES_AT, 4);
        memcpy(ends->destination.bytes, header + IPV4_ADDRESSES_AT + 4, 4);
        return load_u16(header + IPV4_LENGTH_AT) == packet.size &&
               ip_header_size(header) >= IPV4_HEADER_MIN && ip_header_size(header) <= packet.size;
    }

    if (header[0] >> 4 != 6 ||
        (size_t)IPV6_HEADER_SIZE + load_u16(header + IPV6_LENGTH_AT) != packet.size)
        return false;
    ends->source.version = ends->destination.version = 6;
    memcpy(ends->source.bytes, header + IPV6_ADDRESSES_AT, 16);
    memcpy(ends->destination.bytes, header + IPV6_ADDRESSES_AT + 16, 16);
    return true;
}

void ip_set_size(uint8_t *header, size_t packet_size)
{
    if (!is_ipv4(header)) {
        store_u16(header + IPV6_LENGTH_AT, (uint16_t)(packet_size - IPV6_HEADER_SIZE));
        return;
    }
    store_u16(header + IPV4_LENGTH_AT, (uint16_t)packet_size);
    store_u16(header + IPV4_CHECKSUM_AT, 0);
    uint32_t sum = checksum_sum((struct bytes){header, ip_header_size(header)});
    store_u16(header + IPV4_CHECKSUM_AT, checksum_finish(sum));
}

uint32_t ip_pseudo_header_sum(const uint8_t *header, size_t transport_size)
{
    return checksum_sum(ip_addresses(header)) + ip_protocol(header) + (uint32_t)transport_size;
}

uint32_t ip_flow_hash(struct bytes packet, uint32_t secret)
{
    uint8_t key[sizeof secret + 2 * sizeof(struct in6_addr) + 1 + PORTS_SIZE];
    struct writer writer = writer_of(key, sizeof key);
    struct bytes addresses = ip_addresses(packet.data);
    uint8_t protocol = ip_protocol(packet.data);
    size_t ports_at = ip_header_size(packet.data);
    write_number(&writer, secret, sizeof secret);
    write_bytes(&writer, addresses.data, addresses.size);
    write_number(&writer, protocol, 1);
    if (protocol_has_ports(protocol) && !is_ipv4_fragment(packet.data) &&
        ports_at + PORTS_SIZE <= packet.size)
        write_bytes(&writer, packet.data + ports_at, PORTS_SIZE);
    unsigned hash;
    HASH_VALUE(key, writer.size, hash);
    return hash;
}

/* RFC 4594: from real-time interactive (CS4) to telephony (EF). */
bool ip_is_real_time(const uint8_t *header)
{
    enum { DSCP_CS4 = 32, DSCP_EF = 46 };
    unsigned dscp = (unsigned)(is_ipv4(header) ? header[1] >> 2 : load_u16(header) >> 6 & 0x3f);
    return dscp >= DSCP_CS4 && dscp <= DSCP_EF;
}

bool ip_is_udp(const uint8_t *header)
{
    return ip_protocol(header) == IPPROTO_UDP;
}

enum traffic_kind ip_traffic_kind(struct bytes packet)
{
    if (ip_protocol(packet.data) != IPPROTO_TCP || is_ipv4_fragment(packet.data))
        return ip_is_real_time(packet.data)               ? TRAFFIC_REAL_TIME
               : ip_protocol(packet.data) == IPPROTO_SCTP ? TRAFFIC_SCTP
                                                          : TRAFFIC_OTHER;
    size_t tcp_start = ip_header_size(packet.data);
    return tcp_payload_start(packet, tcp_start) == packet.size &&
                   !(packet.data[tcp_start + TCP_FLAGS_AT] & (TCP_FIN | TCP_RST))
               ? TRAFFIC_TCP_ACK
               : TRAFFIC_TCP_DATA;
}
