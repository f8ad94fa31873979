/* Does in software what a network card's TCP segmentation and checksum offloads do. */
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
    uint16_t minus_length = (uint16_t) ~(packet.size - segmenter->tcp_start);
    return (uint32_t)load_u16(packet.data + segmenter->tcp_start + TCP_CHECKSUM_AT) + minus_length;
}

static bool start_super_packet(struct segmenter *segmenter)
{
    struct bytes packet = segmenter->packet;
    const struct offload *offload = &segmenter->offload;

    /* A super-packet that a card has merged and checked comes with no partial checksum. */
    size_t tcp_start =
        offload->partial_checksum ? offload->checksum_start : ip_header_size(packet.data);
    bool is_tcp = tcp_start == ip_header_size(packet.data) ? ip_protocol(packet.data) == IPPROTO_TCP
                                                           : !is_ipv4(packet.data);
    if (!is_tcp || (offload->partial_checksum && offload->checksum_offset != TCP_CHECKSUM_AT))
        return false;

    size_t header_size = tcp_payload_start(packet, tcp_start);
    if (header_size == 0 || header_size == packet.size)
        return false;
    segmenter->tcp_start = tcp_start;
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
        (is_ipv4(packet.data) && load_u16(packet.data + IPV4_FRAGMENT_AT) & ~IPV4_DONT_FRAGMENT))
        return false;
    struct bytes tcp = {packet.data + tcp_start, packet.size - tcp_start};
    return (tcp.data[TCP_FLAGS_AT] & ~(TCP_FIN | TCP_PSH | TCP_ECE | TCP_CWR)) == TCP_ACK &&
           header_size - tcp_start < TCP_HEADER_MIN + TCP_SIGNATURE_MIN &&
           (segmenter->offload.partial_checksum ||
            checksum_finish(ip_pseudo_header_sum(packet.data, tcp.size) + checksum_sum(tcp)) == 0);
}

void segmenter_limit(struct segmenter *segmenter, size_t size)
{
    if (segmenter_next_size(segmenter) <= size)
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

static void write_completing_checksum(const struct segmenter *segmenter, uint8_t *out)
{
    struct bytes packet = segmenter->packet;
    size_t start = segmenter->offload.checksum_start;
    size_t offset = segmenter->offload.checksum_offset;

    memcpy(out, packet.data, start);
    uint16_t checksum = checksum_finish(
        checksum_copy(out + start, (struct bytes){packet.data + start, packet.size - start}));
    /* To UDP, 0 means no checksum (RFC 768). */
    if (checksum == 0 && offset == UDP_CHECKSUM_AT)
        checksum = 0xffff;
    store_u16(out + start + offset, checksum);
}

static void write_tcp_segment(struct segmenter *segmenter, uint8_t *out)
{
    size_t size = segmenter_next_size(segmenter);
    size_t header_size = segmenter->header_size;
    struct bytes payload = {segmenter->packet.data + segmenter->position, size - header_size};
    uint8_t *tcp = out + segmenter->tcp_start;

    memcpy(out, segmenter->packet.data, header_size);
    if (is_ipv4(out))
        store_u16(out + IPV4_ID_AT, (uint16_t)(load_u16(out + IPV4_ID_AT) + segmenter->count));
    ip_set_size(out, size);

    store_u32(tcp + TCP_SEQUENCE_AT,
              load_u32(tcp + TCP_SEQUENCE_AT) + (uint32_t)(segmenter->position - header_size));
    if (segmenter->count > 0)
        tcp[TCP_FLAGS_AT] &= (uint8_t)~TCP_CWR;
    if (segmenter->position + payload.size < segmenter->packet.size)
        tcp[TCP_FLAGS_AT] &= (uint8_t) ~(TCP_FIN | TCP_PSH);

    store_u16(tcp + TCP_CHECKSUM_AT, 0);
    uint32_t sum = segmenter->pseudo_header_sum + (uint32_t)(size - segmenter->tcp_start);
    sum += checksum_copy(out + header_size, payload);
    sum += checksum_sum((struct bytes){tcp, header_size - segmenter->tcp_start});
    store_u16(tcp + TCP_CHECKSUM_AT, checksum_finish(sum));

    segmenter->position += payload.size;
    segmenter->count++;
}

void segmenter_write(struct segmenter *segmenter, uint8_t *out)
{
    if (segmenter->offload.segment_size != 0) {
        write_tcp_segment(segmenter, out);
        return;
    }
    if (segmenter->offload.partial_checksum)
        write_completing_checksum(segmenter, out);
    else
        memcpy(out, segmenter->packet.data, segmenter->packet.size);
    segmenter->position = segmenter->packet.size;
}
