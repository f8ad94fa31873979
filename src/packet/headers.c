/* Walks from the IP header to the ports. */
#include "dtlsvpn/packet/headers.h"

#include "dtlsvpn/base/cursor.h"
#include "layout.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>

/* Fragment offsets count in these, and so do the lengths of IPv6's extension headers. */
enum { BLOCK_SIZE = 8 };

/* RFC 791, section 3.1 */
static bool are_options_harmless(struct bytes bytes)
{
    struct reader options = reader_of(bytes);
    for (uint8_t type; options.left > 0 && (type = read_u8(&options)) != IPOPT_END;) {
        if (type == IPOPT_LSRR || type == IPOPT_SSRR)
            return false;
        if (type != IPOPT_NOP)
            read_bytes(&options, (size_t)read_u8(&options) - 2);
    }
    return !options.failed;
}

/* RFC 1858: a fragment at the second block could overwrite TCP's flags. */
static bool take_offset(struct headers *headers, unsigned blocks)
{
    if (blocks > 0)
        headers->kind = PACKET_LATER_FRAGMENT;
    return blocks != 1 || headers->tuple.protocol != IPPROTO_TCP;
}

static bool read_ipv4(struct reader *reader, struct headers *headers)
{
    const uint8_t *header = read_bytes(reader, IPV4_HEADER_MIN).data;
    if (reader->failed)
        return false;
    struct five_tuple *tuple = &headers->tuple;
    tuple->source.version = tuple->destination.version = 4;
    memcpy(tuple->source.bytes, header + IPV4_ADDRESSES_AT, 4);
    memcpy(tuple->destination.bytes, header + IPV4_ADDRESSES_AT + 4, 4);
    tuple->protocol = header[IPV4_PROTOCOL_AT];
    headers->fragmented = is_ipv4_fragment(header);
    headers->fragment_id = load_u16(header + IPV4_ID_AT);
    return are_options_harmless(read_bytes(reader, ip_header_size(header) - IPV4_HEADER_MIN)) &&
           take_offset(headers, load_u16(header + IPV4_FRAGMENT_AT) & IP_OFFMASK);
}

static bool is_extension(uint16_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

/* RFC 8200, section 4 */
static bool read_ipv6(struct reader *reader, struct headers *headers)
{
    const uint8_t *header = read_bytes(reader, IPV6_HEADER_SIZE).data;
    if (reader->failed || header[0] >> 4 != 6)
        return false;
    struct five_tuple *tuple = &headers->tuple;
    tuple->source.version = tuple->destination.version = 6;
    memcpy(tuple->source.bytes, header + IPV6_ADDRESSES_AT, 16);
    memcpy(tuple->destination.bytes, header + IPV6_ADDRESSES_AT + 16, 16);
    tuple->protocol = header[IPV6_PROTOCOL_AT];
    while (is_extension(tuple->protocol)) {
        uint16_t type = tuple->protocol;
        tuple->protocol = read_u8(reader);
        size_t more_blocks = read_u8(reader);
        uint16_t field = read_u16(reader);
        headers->fragment_id = read_u32(reader);
        if (type == IPPROTO_FRAGMENT) {
            headers->fragmented = true;
            return !is_extension(tuple->protocol) && take_offset(headers, field / BLOCK_SIZE);
        }
        read_bytes(reader, more_blocks * BLOCK_SIZE);
        if (reader->failed || (type == IPPROTO_ROUTING && (uint8_t)field > 0)) /* segments left */
            return false;
    }
    return true;
}

static enum packet_kind icmp_kind(uint8_t type)
{
    if (type == ICMP_ECHO || type == ICMP_ECHOREPLY)
        return type == ICMP_ECHO ? PACKET_ECHO_REQUEST : PACKET_ECHO_REPLY;
    bool error = type == ICMP_DEST_UNREACH || type == ICMP_SOURCE_QUENCH || type == ICMP_REDIRECT ||
                 type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETERPROB;
    return error ? PACKET_ICMP_ERROR : PACKET_ICMP_OTHER;
}

static enum packet_kind icmp6_kind(uint8_t type)
{
    if (type == ICMP6_ECHO_REQUEST || type == ICMP6_ECHO_REPLY)
        return type == ICMP6_ECHO_REQUEST ? PACKET_ECHO_REQUEST : PACKET_ECHO_REPLY;
    return type & ICMP6_INFOMSG_MASK ? PACKET_ICMP_OTHER : PACKET_ICMP_ERROR;
}

/* Reads no more than an ICMP error is sure to quote: the IP header and 8 bytes. */
static bool read_tuple(struct reader *reader, struct headers *headers)
{
    *headers = (struct headers){.kind = PACKET_DATAGRAM};
    struct five_tuple *tuple = &headers->tuple;
    bool ipv4 = reader->left > 0 && is_ipv4(reader->next);
    if (!(ipv4 ? read_ipv4(reader, headers) : read_ipv6(reader, headers)))
        return false;
    if (headers->kind == PACKET_LATER_FRAGMENT)
        return !reader->failed;

    if (protocol_has_ports(tuple->protocol)) {
        tuple->source_port = read_u16(reader);
        tuple->destination_port = read_u16(reader);
    } else if (tuple->protocol == (ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6)) {
        uint8_t type = (uint8_t)(read_u32(reader) >> 24);
        uint16_t identifier = (uint16_t)(read_u32(reader) >> 16);
        headers->kind = ipv4 ? icmp_kind(type) : icmp6_kind(type);
        if (headers->kind == PACKET_ECHO_REQUEST || headers->kind == PACKET_ECHO_REPLY)
            tuple->source_port = tuple->destination_port = identifier;
    }
    return !reader->failed;
}

static enum packet_kind tcp_kind(uint8_t flags)
{
    if (flags & TCP_SYN)
        return flags & TCP_ACK ? PACKET_TCP_ACCEPT : PACKET_TCP_OPEN;
    return flags & (TCP_FIN | TCP_RST) ? PACKET_TCP_CLOSE : PACKET_TCP_SEGMENT;
}

bool headers_read(struct bytes packet, struct headers *headers)
{
    struct reader reader = reader_of(packet);
    if (!read_tuple(&reader, headers))
        return false;
    if (headers->kind == PACKET_ICMP_ERROR) {
        struct headers inner;
        if (!read_tuple(&reader, &inner))
            return false;
        headers->quoted = inner.tuple;
    } else if (headers->tuple.protocol == IPPROTO_TCP && headers->kind != PACKET_LATER_FRAGMENT) {
        read_bytes(&reader, TCP_FLAGS_AT - PORTS_SIZE);
        headers->kind = tcp_kind(read_u8(&reader));
    }
    return !reader.failed;
}

void header_copy_take(struct header_copy *copy, struct bytes packet)
{
    const uint8_t *header = packet.data;
    size_t size = ip_header_size(header);
    bool plain = !is_ipv4(header) || (size == IPV4_HEADER_MIN && !is_ipv4_fragment(header));
    if (plain && ip_protocol(header) == IPPROTO_TCP)
        size += TCP_FLAGS_AT + 1;
    else if (plain && ip_protocol(header) == IPPROTO_UDP)
        size += PORTS_SIZE;
    else
        size = 0;
    memcpy(copy->bytes, header, size);
    copy->size = (uint8_t)size;
}

bool header_copy_matches(const struct header_copy *copy, struct bytes packet)
{
    enum { IPV4_ENDS = IPV4_HEADER_MIN - IPV4_ADDRESSES_AT + PORTS_SIZE };
    enum { IPV6_ENDS = IPV6_HEADER_SIZE - IPV6_ADDRESSES_AT + PORTS_SIZE };
    const uint8_t *old = copy->bytes, *new = packet.data;
    if (copy->size == 0 || packet.size < copy->size || new[0] != old[0] || is_ipv4_fragment(new) ||
        ip_protocol(new) != ip_protocol(old))
        return false;
    size_t flags_at = copy->size - 1U;
    if (ip_protocol(new) == IPPROTO_TCP && tcp_kind(new[flags_at]) != tcp_kind(old[flags_at]))
        return false;
    return is_ipv4(new) ? memcmp(new + IPV4_ADDRESSES_AT, old + IPV4_ADDRESSES_AT, IPV4_ENDS) == 0
                        : memcmp(new + IPV6_ADDRESSES_AT, old + IPV6_ADDRESSES_AT, IPV6_ENDS) == 0;
}
