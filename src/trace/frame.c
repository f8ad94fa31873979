/* Parses the link, IP and UDP headers of a frame that may end anywhere. */
#include "frame.h"

#include "dtlsvpn/base/cursor.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <pcap/dlt.h>

enum {
    COOKED_BEFORE_TYPE = 14,
    COOKED2_AFTER_TYPE = 18,
    IPV6_OFFSET_MASK = 0xfff8,
    IPV6_MORE_FRAGMENTS = 1,
};

/* What the IP layer says about its payload. */
struct ip_payload {
    uint8_t protocol;
    size_t size;
    bool later_fragment;
};

static bool is_raw(int link_type)
{
    return link_type == DLT_RAW || link_type == DLT_IPV4 || link_type == DLT_IPV6;
}

bool frame_link_is_known(int link_type)
{
    return is_raw(link_type) || link_type == DLT_EN10MB || link_type == DLT_LINUX_SLL ||
           link_type == DLT_LINUX_SLL2;
}

/* Whether an IP packet follows. */
static bool skip_link(int link_type, struct reader *reader)
{
    if (is_raw(link_type))
        return true;
    if (link_type != DLT_LINUX_SLL2)
        read_bytes(reader, link_type == DLT_EN10MB ? 2 * ETH_ALEN : COOKED_BEFORE_TYPE);
    uint16_t type = read_u16(reader);
    if (link_type == DLT_LINUX_SLL2)
        read_bytes(reader, COOKED2_AFTER_TYPE);
    while (type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1) {
        read_u16(reader); /* the priority and the VLAN's number */
        type = read_u16(reader);
    }
    return type == ETH_P_IP || type == ETH_P_IPV6;
}

static void read_addresses(struct reader *reader, uint16_t version, struct datagram *datagram)
{
    datagram->source.ip.version = datagram->destination.ip.version = version;
    read_copy(reader, datagram->source.ip.bytes, ip_size(&datagram->source.ip));
    read_copy(reader, datagram->destination.ip.bytes, ip_size(&datagram->destination.ip));
}

/* RFC 791, 3.1. */
static struct ip_payload read_ipv4(struct reader *reader, struct datagram *datagram)
{
    size_t header_size = (size_t)(read_u8(reader) & 0x0f) * 4;
    read_u8(reader); /* the type of service */
    size_t size = read_u16(reader);
    read_u16(reader); /* the identification */
    uint16_t fragment = read_u16(reader);
    read_u8(reader); /* the time to live */
    uint8_t protocol = read_u8(reader);
    read_u16(reader); /* the checksum */
    read_addresses(reader, 4, datagram);
    if (header_size < sizeof(struct ip) || size < header_size)
        return (struct ip_payload){.protocol = IPPROTO_NONE};

    read_bytes(reader, header_size - sizeof(struct ip));
    datagram->fragmented = fragment & IP_MF;
    datagram->may_fragment = !(fragment & IP_DF);
    return (struct ip_payload){protocol, size - header_size, fragment & IP_OFFMASK};
}

static bool is_extension_header(uint8_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT;
}

/* RFC 8200, 3 and 4. */
static struct ip_payload read_ipv6(struct reader *reader, struct datagram *datagram)
{
    struct ip_payload payload = {0};
    read_u32(reader); /* the version, the class and the flow label */
    payload.size = read_u16(reader);
    payload.protocol = read_u8(reader);
    read_u8(reader); /* the hop limit */
    read_addresses(reader, 6, datagram);

    while (!reader->failed && !payload.later_fragment && is_extension_header(payload.protocol)) {
        bool fragment = payload.protocol == IPPROTO_FRAGMENT;
        payload.protocol = read_u8(reader);
        size_t units = read_u8(reader);
        size_t size = fragment ? sizeof(struct ip6_frag) : 8 * (units + 1);
        struct reader body = reader_of(read_bytes(reader, size - 2));
        if (fragment) {
            uint16_t place = read_u16(&body);
            datagram->fragmented = place & IPV6_MORE_FRAGMENTS;
            payload.later_fragment = place & IPV6_OFFSET_MASK;
        }
        payload.size -= MIN(size, payload.size);
    }
    return payload;
}

/* RFC 768. A frame may be padded beyond its packet, or cut short of it. */
static bool read_udp(struct reader *reader, size_t payload_size, struct datagram *datagram)
{
    datagram->source.port = read_u16(reader);
    datagram->destination.port = read_u16(reader);
    size_t size = read_u16(reader);
    read_u16(reader); /* the checksum, which offloading leaves unfinished in a capture */
    size_t here = MIN(size, payload_size);
    if (reader->failed || here < sizeof(struct udphdr) || (here < size && !datagram->fragmented))
        return false;
    datagram->size = size - sizeof(struct udphdr);
    datagram->captured = read_bytes(reader, MIN(here - sizeof(struct udphdr), reader->left));
    return true;
}

enum frame_kind frame_read(int link_type, struct bytes frame, struct datagram *datagram)
{
    *datagram = (struct datagram){0};
    struct reader reader = reader_of(frame);
    if (!skip_link(link_type, &reader) || reader.left == 0)
        return FRAME_OTHER;
    const uint8_t *packet = reader.next;
    unsigned version = packet[0] >> 4;
    if (version != 4 && version != 6)
        return FRAME_OTHER;

    struct ip_payload payload =
        version == 4 ? read_ipv4(&reader, datagram) : read_ipv6(&reader, datagram);
    if (reader.failed || payload.protocol != IPPROTO_UDP)
        return FRAME_OTHER;
    if (payload.later_fragment)
        return FRAME_LATER_FRAGMENT;
    if (!read_udp(&reader, payload.size, datagram))
        return FRAME_OTHER;
    datagram->header_size = (size_t)(datagram->captured.data - packet);
    return FRAME_DATAGRAM;
}
