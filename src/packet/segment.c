/* Does in software what a network card's segmentation and checksum offloads do. */
#include "dtlsvpn/packet/segment.h"

#include "dtlsvpn/packet/checksum.h"
#include "dtlsvpn/packet/ip.h"
#include "layout.h"

static bool partial_checksum_fits(struct bytes packet, const struct offload *offload)
{
    return offload->checksum_start >= ip_header_size(packet.data) &&
           offload->checksum_offset % 2 == 0 &&
           (size_t)offload->checksum_start + offload->checksum_offset + 2 <= packet.size;
}

/* The sum of the pseudo-header without its length. The kernel's own is best where there is one: it
 * has seen through routing headers to the final destination. */
static uint32_t pseudo_header_sum(const struct segmenter *segmenter)
{
    struct bytes packet = segmenter->packet;
    if (!segmenter->offload.partial_checksum)
        return ip_pseudo_header_sum(packet.data, 0);
    uint16_t minus_length = (uint16_t) ~(packet.size - segmenter->transport_start);
    size_t at = segmenter->transport_start + segmenter->offload.checksum_offset;
    return (uint32_t)load_u16(packet.data + at) + minus_length;
}

static bool start_super_packet(struct segmenter *segmenter)
{
    struct bytes packet = segmenter->packet;
    const struct offload *offload = &segmenter->offload;

    /* A super-packet that a card has merged and checked comes with no partial checksum. */
    size_t start =
        offload->partial_checksum ? offload->checksum_start : ip_header_size(packet.data);
    bool direct = start == ip_header_size(packet.data); /* no extension headers lie between */
    bool udp = direct ? ip_protocol(packet.data) == IPPROTO_UDP
                      : offload->checksum_offset == UDP_CHECKSUM_AT;
    if ((direct ? !udp && ip_protocol(packet.data) != IPPROTO_TCP : is_ipv4(packet.data)) ||
        (offload->partial_checksum && offload->checksum_offset != checksum_offset_of(udp)))
        return false;

    size_t header_size = udp ? udp_payload_start(packet, start) : tcp_payload_start(packet, start);
    if (header_size == 0 || header_size == packet.size)
        return false;
    segmenter->udp = udp;
    segmenter->transport_start = start;
    segmenter->header_size = segmenter->position = header_size;
    segmenter->pseudo_header_sum = pseudo_header_sum(segmenter);
    return true;
}

bool segmenter_start(struct segmenter *segmenter, struct bytes packet,
                     const struct offload *offload)
{
    *segmenter = (struct segmenter){.packet = packet, .offload = *offload};
    if (offload->partial_checksum && !partial_checksum_fits(packet, offload))
        return false;
    return offload->segment_size == 0 || start_super_packet(segmenter);
}

/* Fresh checksums would hide damage, and the segments of a signed packet would not be signed. */
static bool may_be_cut(const struct segmenter *segmenter)
{
    struct bytes packet = segmenter->packet;
    size_t tcp_start = ip_header_size(packet.data);
    size_t header_size = tcp_payload_start(packet, tcp_start);
    if (ip_protocol(packet.data) != IPPROTO_TCP || header_size == 0 ||
        is_ipv4_fragment(packet.data))
        return false;
    struct bytes tcp = {packet.data + tcp_start, packet.size - tcp_start};
    return (tcp.data[TCP_FLAGS_AT] & ~(TCP_FIN | TCP_PSH | TCP_ECE | TCP_CWR)) == TCP_ACK &&
           header_size - tcp_start < TCP_HEADER_MIN + TCP_SIGNATURE_MIN &&
           (segmenter->offload.partial_checksum ||
            checksum_finish(ip_pseudo_header_sum(packet.data, tcp.size) + checksum_sum(tcp)) == 0);
}

void segmenter_limit(struct segmenter *segmenter, size_t size)
{
    if (segmenter_next_size(segmenter) <= size || segmenter->udp)
        return;
    struct segmenter cutter = *segmenter;
    if (cutter.offload.segment_size == 0 && !(may_be_cut(&cutter) && start_super_packet(&cutter)))
        return;
    if (size <= cutter.header_size)
        return;
    cutter.offload.segment_size = (uint16_t)(size - cutter.header_size);
    *segmenter = cutter;
}

size_t segmenter_next_size(const struct segmenter *segmenter)
{
    size_t left = segmenter->packet.size - segmenter->position;
    if (left == 0 || segmenter->offload.segment_size == 0)
        return left;
    return segmenter->header_size + MIN(left, segmenter->offload.segment_size);
}

/* To UDP, 0 means no checksum (RFC 768). */
static void store_checksum(uint8_t *header, size_t offset, uint32_t sum)
{
    uint16_t checksum = checksum_finish(sum);
    store_u16(header + offset, checksum == 0 && offset == UDP_CHECKSUM_AT ? 0xffff : checksum);
}

static void write_completing_checksum(const struct segmenter *segmenter, uint8_t *out)
{
    struct bytes packet = segmenter->packet;
    size_t start = segmenter->offload.checksum_start;
    memcpy(out, packet.data, start);
    store_checksum(
        out + start, segmenter->offload.checksum_offset,
        checksum_copy(out + start, (struct bytes){packet.data + start, packet.size - start}));
}

static void fit_tcp_header(const struct segmenter *segmenter, uint8_t *tcp, size_t payload_size)
{
    size_t offset = segmenter->position - segmenter->header_size;
    store_u32(tcp + TCP_SEQUENCE_AT, load_u32(tcp + TCP_SEQUENCE_AT) + (uint32_t)offset);
    if (segmenter->count > 0)
        tcp[TCP_FLAGS_AT] &= (uint8_t)~TCP_CWR;
    if (segmenter->position + payload_size < segmenter->packet.size)
        tcp[TCP_FLAGS_AT] &= (uint8_t) ~(TCP_FIN | TCP_PSH);
}

static void write_segment(struct segmenter *segmenter, uint8_t *out)
{
    size_t size = segmenter_next_size(segmenter);
    size_t header_size = segmenter->header_size;
    size_t start = segmenter->transport_start;
    struct bytes payload = {segmenter->packet.data + segmenter->position, size - header_size};
    uint8_t *transport = out + start;

    memcpy(out, segmenter->packet.data, header_size);
    if (is_ipv4(out))
        store_u16(out + IPV4_ID_AT, (uint16_t)(load_u16(out + IPV4_ID_AT) + segmenter->count));
    ip_set_size(out, size);
    if (segmenter->udp)
        store_u16(transport + UDP_LENGTH_AT, (uint16_t)(size - start));
    else
        fit_tcp_header(segmenter, transport, payload.size);

    store_u16(transport + checksum_offset_of(segmenter->udp), 0);
    uint32_t sum = segmenter->pseudo_header_sum + (uint32_t)(size - start);
    sum += checksum_copy(out + header_size, payload);
    sum += checksum_sum((struct bytes){transport, header_size - start});
    store_checksum(transport, checksum_offset_of(segmenter->udp), sum);

    segmenter->position += payload.size;
    segmenter->count++;
}

void segmenter_write(struct segmenter *segmenter, uint8_t *out)
{
    if (segmenter->offload.segment_size != 0) {
        write_segment(segmenter, out);
        return;
    }
    if (segmenter->offload.partial_checksum)
        write_completing_checksum(segmenter, out);
    else
        memcpy(out, segmenter->packet.data, segmenter->packet.size);
    segmenter->position = segmenter->packet.size;
}
