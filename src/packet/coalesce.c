/* Does in software what a network card's receive offload does. Segments merge only if cutting the
 * result up gives the same segments again, so a host that forwards them changes nothing. */
#include "dtlsvpn/packet/coalesce.h"

#include "dtlsvpn/packet/checksum.h"
#include "dtlsvpn/packet/ip.h"
#include "layout.h"

#include <assert.h>
#include <stdlib.h>

/* A TCP or UDP packet that is whole, and has neither IP options nor extension headers. */
struct segment {
    struct span packet;
    size_t transport_start;
    size_t header_size;
    bool udp;
};

/* Consecutive segments of one flow. All but the last have as much payload as the first. */
struct run {
    size_t count; /* 0 if the slot is free */
    size_t size;  /* of the merged packet */
    struct segment first;
    struct iovec parts[COALESCE_PARTS_MAX]; /* the first packet, then the payloads of the others */
};

struct coalescer {
    enum merging merge;
    packet_sink *sink;
    void *context;
    size_t next_evicted;
    struct run runs[COALESCE_FLOWS_MAX];
};

struct coalescer *coalescer_new(enum merging merge, packet_sink *sink, void *context)
{
    struct coalescer *coalescer = malloc(sizeof *coalescer);
    if (coalescer)
        *coalescer = (struct coalescer){.merge = merge, .sink = sink, .context = context};
    return coalescer;
}

void coalescer_free(struct coalescer *coalescer)
{
    free(coalescer);
}

void coalescer_set_merging(struct coalescer *coalescer, enum merging merge)
{
    coalescer->merge = merge;
}

static uint8_t *transport_header(const struct segment *segment)
{
    return segment->packet.data + segment->transport_start;
}

static size_t payload_size(const struct segment *segment)
{
    return segment->packet.size - segment->header_size;
}

static bool is_merged(const struct coalescer *coalescer, uint8_t protocol)
{
    return (protocol == IPPROTO_TCP && coalescer->merge >= MERGE_TCP) ||
           (protocol == IPPROTO_UDP && coalescer->merge == MERGE_TCP_AND_UDP);
}

static bool read_segment(struct span packet, struct segment *segment)
{
    const uint8_t *ip = packet.data;
    size_t start = ip_header_size(ip);
    bool udp = ip_protocol(ip) == IPPROTO_UDP;
    if ((is_ipv4(ip) && start != IPV4_HEADER_MIN) || is_ipv4_fragment(ip))
        return false;
    size_t header_size = udp ? udp_payload_start(span_bytes(packet), start)
                             : tcp_payload_start(span_bytes(packet), start);
    *segment = (struct segment){packet, start, header_size, udp};
    return header_size != 0;
}

/* Whether it has a protocol that is not merged, but could still belong to a flow that is held. */
static bool may_hide_flow(const uint8_t *ip)
{
    uint8_t protocol = ip_protocol(ip);
    return !is_ipv4(ip) && protocol != IPPROTO_UDP && protocol != IPPROTO_ICMPV6;
}

/* Cutting would give a datagram a checksum that it lacked, and count its padding as payload. */
static bool is_plain_data(const struct segment *segment)
{
    const uint8_t *header = transport_header(segment);
    if (payload_size(segment) == 0)
        return false;
    if (segment->udp)
        return load_u16(header + UDP_CHECKSUM_AT) != 0 &&
               load_u16(header + UDP_LENGTH_AT) == UDP_HEADER_SIZE + payload_size(segment);
    return (header[TCP_FLAGS_AT] & ~(TCP_PSH | TCP_ECE)) == TCP_ACK;
}

static bool is_pushed(const struct segment *segment)
{
    return !segment->udp && transport_header(segment)[TCP_FLAGS_AT] & TCP_PSH;
}

/* The kernel checks nothing in a merged packet, so damage must not get into one. */
static bool is_intact(const struct segment *segment)
{
    const uint8_t *ip = segment->packet.data;
    struct bytes body = {transport_header(segment),
                         segment->packet.size - segment->transport_start};
    if (is_ipv4(ip) && checksum_finish(checksum_sum((struct bytes){ip, IPV4_HEADER_MIN})) != 0)
        return false;
    return checksum_finish(ip_pseudo_header_sum(ip, body.size) + checksum_sum(body)) == 0;
}

static bool same_between(const uint8_t *a, const uint8_t *b, size_t from, size_t to)
{
    return memcmp(a + from, b + from, to - from) == 0;
}

static bool same_flow(const struct segment *a, const struct segment *b)
{
    struct bytes addresses = ip_addresses(a->packet.data);
    return a->transport_start == b->transport_start && a->udp == b->udp &&
           same_between(transport_header(a), transport_header(b), 0, PORTS_SIZE) &&
           memcmp(addresses.data, ip_addresses(b->packet.data).data, addresses.size) == 0;
}

/* Equal traffic class, flow label, hop limit and DF. Where DF is clear the IDs matter, and must be
 * those that segmenting would give (RFC 6864). */
static bool ip_continues(const struct run *run, const uint8_t *next)
{
    const uint8_t *first = run->first.packet.data;
    if (!is_ipv4(first))
        return same_between(first, next, 0, IPV6_LENGTH_AT) &&
               same_between(first, next, IPV6_PROTOCOL_AT, IPV6_ADDRESSES_AT);
    return same_between(first, next, 0, IPV4_LENGTH_AT) &&
           same_between(first, next, IPV4_FRAGMENT_AT, IPV4_CHECKSUM_AT) &&
           ((load_u16(first + IPV4_FRAGMENT_AT) & IPV4_DONT_FRAGMENT) ||
            load_u16(next + IPV4_ID_AT) == (uint16_t)(load_u16(first + IPV4_ID_AT) + run->count));
}

/* The next sequence number, and all else equal but PSH and the checksum. */
static bool tcp_continues(const struct run *run, const uint8_t *next)
{
    const uint8_t *first = transport_header(&run->first);
    uint32_t held = (uint32_t)(run->size - run->first.header_size);
    return load_u32(next + TCP_SEQUENCE_AT) == load_u32(first + TCP_SEQUENCE_AT) + held &&
           same_between(first, next, TCP_ACKNOWLEDGEMENT_AT, TCP_FLAGS_AT) &&
           (next[TCP_FLAGS_AT] & ~TCP_PSH) == first[TCP_FLAGS_AT] &&
           same_between(first, next, TCP_WINDOW_AT, TCP_CHECKSUM_AT) &&
           same_between(first, next, TCP_URGENT_AT,
                        run->first.header_size - run->first.transport_start);
}

/* Checksums come last: a segment that stays alone is left for the kernel to check. */
static bool can_join(const struct run *run, const struct segment *next)
{
    return is_plain_data(next) && payload_size(next) <= payload_size(&run->first) &&
           run->size + payload_size(next) <= COALESCE_SIZE_MAX &&
           ip_continues(run, next->packet.data) &&
           (next->udp || tcp_continues(run, transport_header(next))) &&
           (run->count > 1 || is_intact(&run->first)) && is_intact(next);
}

/* Makes the first segment's headers describe the whole run. */
static struct offload make_super_packet(const struct run *run)
{
    const struct segment *first = &run->first;
    ip_set_size(first->packet.data, run->size);
    size_t transport_size = run->size - first->transport_start;
    if (first->udp)
        store_u16(transport_header(first) + UDP_LENGTH_AT, (uint16_t)transport_size);
    uint32_t sum = ip_pseudo_header_sum(first->packet.data, transport_size);
    store_u16(transport_header(first) + checksum_offset_of(first->udp), checksum_fold(sum));
    return (struct offload){
        .segment_size = (uint16_t)payload_size(first),
        .header_size = (uint16_t)first->header_size,
        .partial_checksum = true,
        .checksum_start = (uint16_t)first->transport_start,
        .checksum_offset = checksum_offset_of(first->udp),
    };
}

static void finish_run(const struct coalescer *coalescer, struct run *run)
{
    if (run->count == 0)
        return;
    struct offload offload = run->count > 1 ? make_super_packet(run) : (struct offload){0};
    coalescer->sink(coalescer->context, &offload, run->parts, run->count);
    run->count = 0;
}

static void extend_run(const struct coalescer *coalescer, struct run *run,
                       const struct segment *next)
{
    assert(run->count > 0 && run->count < COALESCE_PARTS_MAX);
    size_t size = payload_size(next);
    run->parts[run->count++] = (struct iovec){next->packet.data + next->header_size, size};
    run->size += size;
    if (is_pushed(next))
        transport_header(&run->first)[TCP_FLAGS_AT] |= TCP_PSH;
    if (is_pushed(next) || size < payload_size(&run->first) || run->count == COALESCE_PARTS_MAX)
        finish_run(coalescer, run);
}

static struct run *find_run(struct coalescer *coalescer, const struct segment *segment)
{
    for (struct run *run = coalescer->runs; run < coalescer->runs + COALESCE_FLOWS_MAX; run++) {
        if (run->count > 0 && same_flow(&run->first, segment))
            return run;
    }
    return NULL;
}

static struct run *vacate_run(struct coalescer *coalescer)
{
    for (struct run *run = coalescer->runs; run < coalescer->runs + COALESCE_FLOWS_MAX; run++) {
        if (run->count == 0)
            return run;
    }
    struct run *run = &coalescer->runs[coalescer->next_evicted++ % COALESCE_FLOWS_MAX];
    finish_run(coalescer, run);
    return run;
}

/* Returns whether the segment was kept. If not, nothing of its flow is held any more. */
static bool hold_segment(struct coalescer *coalescer, const struct segment *segment)
{
    struct run *run = find_run(coalescer, segment);
    if (run && can_join(run, segment)) {
        extend_run(coalescer, run, segment);
        return true;
    }
    if (run)
        finish_run(coalescer, run);
    if (!is_plain_data(segment) || is_pushed(segment))
        return false;

    run = vacate_run(coalescer);
    run->first = *segment;
    run->parts[0] = (struct iovec){segment->packet.data, segment->packet.size};
    run->size = segment->packet.size;
    run->count = 1;
    return true;
}

void coalescer_add(struct coalescer *coalescer, struct span packet)
{
    struct segment segment;
    bool merged = is_merged(coalescer, ip_protocol(packet.data));
    if (merged && read_segment(packet, &segment)) {
        if (hold_segment(coalescer, &segment))
            return;
    } else if (merged || may_hide_flow(packet.data)) {
        coalescer_flush(coalescer);
    }
    struct iovec whole = {packet.data, packet.size};
    coalescer->sink(coalescer->context, &(struct offload){0}, &whole, 1);
}

void coalescer_flush(struct coalescer *coalescer)
{
    for (size_t i = 0; i < COALESCE_FLOWS_MAX; i++)
        finish_run(coalescer, &coalescer->runs[i]);
}
