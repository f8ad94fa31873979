/* Targets for inner packets: putting fragments together, segmenting and coalescing. */
#include "fuzz.h"

#include "packet/layout.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/packet/checksum.h"
#include "dtlsvpn/packet/coalesce.h"
#include "dtlsvpn/packet/ecn.h"
#include "dtlsvpn/packet/filter.h"
#include "dtlsvpn/packet/ip.h"
#include "dtlsvpn/packet/reassembly.h"
#include "dtlsvpn/packet/segment.h"

#include <sys/param.h>

enum { PACKETS_MAX = 256 };

/* What is done to a packet from the input, since no fuzzer guesses a length or a checksum. */
enum { MEND_SIZE = 1, MEND_CHECKSUM = 2 };

/* Fragments: each after a pause, with its numbers and its size. */
bool fuzz_reassembly(struct reader *input)
{
    struct budget budget = {(size_t)3 * PATH_MTU_MAX};
    struct reassembly reassembly = {.budget = &budget};
    bool completed = false;
    usec_t now = SECOND;
    for (size_t count = 0; count < PACKETS_MAX && input->left > 0; count++) {
        now += 16 * MILLISECOND * read_u8(input);
        ck_assert(reassembly_advance(&reassembly, now) > now);
        struct fragment fragment = {.id = read_u8(input)};
        fragment.total = read_u16(input);
        fragment.offset = read_u16(input);
        struct span data = exact_memory((struct bytes){0}, read_u16(input));
        fragment.data = span_bytes(data);
        if (data.size > 0)
            data.data[data.size - 1] = 1;
        struct span whole;
        if (reassembly_add(&reassembly, &fragment, &whole, now) && whole.size > 0) {
            ck_assert(
                whole.size == fragment.total &&
                same_bytes((struct bytes){whole.data + fragment.offset, data.size}, fragment.data));
            completed = true;
        }
        free(data.data);
    }
    reassembly_clear(&reassembly);
    ck_assert(budget.left == (size_t)3 * PATH_MTU_MAX);
    return completed;
}

/* NULL unless the packet has room for the TCP or UDP checksum that it announces. */
static uint8_t *checksum_field(struct span packet)
{
    uint8_t protocol = ip_protocol(packet.data);
    size_t at = ip_header_size(packet.data) + checksum_offset_of(protocol == IPPROTO_UDP);
    bool known = protocol == IPPROTO_UDP || protocol == IPPROTO_TCP;
    return known && at + 2 <= packet.size ? packet.data + at : NULL;
}

static uint16_t transport_checksum(struct span packet)
{
    size_t start = ip_header_size(packet.data);
    struct bytes body = {packet.data + start, packet.size - start};
    return checksum_finish(ip_pseudo_header_sum(packet.data, body.size) + checksum_sum(body));
}

/* What to fix, how many zeros to append, and the packet. Empty unless the tunnel would take it. */
static struct span take_packet(struct reader *input)
{
    uint8_t mending = read_u8(input);
    size_t zeros = read_u16(input);
    struct bytes start = take_part(input);
    struct span packet = exact_memory(start, MIN(start.size + zeros, (size_t)SUPER_PACKET_MAX));
    if (mending & MEND_SIZE && packet.size >= IPV4_HEADER_MIN &&
        packet.size >= ip_header_size(packet.data))
        ip_set_size(packet.data, packet.size);
    struct ip_ends ends;
    if (!ip_read_ends(span_bytes(packet), &ends)) {
        free(packet.data);
        return (struct span){0};
    }
    uint8_t *checksum = checksum_field(packet);
    if (mending & MEND_CHECKSUM && checksum) {
        store_u16(checksum, 0);
        store_u16(checksum, transport_checksum(packet));
    }
    return packet;
}

/* To be freed. */
static struct span next_segment(struct segmenter *segmenter)
{
    struct span segment = exact_memory((struct bytes){0}, segmenter_next_size(segmenter));
    struct ip_ends ends;
    segmenter_write(segmenter, segment.data);
    ck_assert(ip_read_ends(span_bytes(segment), &ends));
    return segment;
}

static void expect_payload_unchanged(struct segmenter *segmenter)
{
    struct reader payload = reader_of(segmenter->packet);
    size_t header_size = segmenter->header_size;
    read_bytes(&payload, header_size);
    for (size_t count = 0; count < PACKETS_MAX && payload.left > 0; count++) {
        struct span segment = next_segment(segmenter);
        struct bytes part = {segment.data + header_size, segment.size - header_size};
        struct bytes original = read_bytes(&payload, part.size);
        /* In an ordinary packet, a partial checksum may lie anywhere. */
        ck_assert(same_bytes(part, original) ||
                  (header_size == 0 && segmenter->offload.partial_checksum));
        free(segment.data);
    }
    ck_assert(!payload.failed && (payload.left == 0) == (segmenter_next_size(segmenter) == 0));
}

/* An offload, a limit on a segment's size, the outer header's ECN field, and a packet. */
bool fuzz_segment(struct reader *input)
{
    struct offload offload = {.partial_checksum = read_u8(input) & 1};
    offload.segment_size = read_u16(input);
    offload.checksum_start = read_u16(input);
    offload.checksum_offset = read_u16(input);
    size_t limit = read_u16(input);
    uint8_t outer = read_u8(input) & ECN_CE;
    struct span packet = take_packet(input);
    if (!packet.data)
        return false;

    uint32_t hash = ip_flow_hash(span_bytes(packet), 0);
    bool marked = ecn_carry_in(packet.data, outer) && ecn_of(packet.data) == ECN_CE;
    ck_assert(marked || outer != ECN_CE || ecn_of(packet.data) == ECN_NOT_ECT);
    ck_assert(ip_flow_hash(span_bytes(packet), 0) == hash);

    struct segmenter segmenter;
    bool started = segmenter_start(&segmenter, span_bytes(packet), &offload);
    if (started) {
        segmenter_limit(&segmenter, limit);
        expect_payload_unchanged(&segmenter);
    }
    free(packet.data);
    return started;
}

struct batch {
    struct {
        struct span given; /* to the coalescer, which may change it */
        struct span kept;  /* until it has come out */
    } packets[PACKETS_MAX];
    size_t count;
    bool merged;
};

/* The packet that this part is of, which must not have come out before. To be freed. */
static struct span claim_original(struct batch *batch, const struct iovec *part)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct span given = batch->packets[i].given, kept = batch->packets[i].kept;
        if (kept.data && (uint8_t *)part->iov_base + part->iov_len == given.data + given.size) {
            batch->packets[i].kept.data = NULL;
            return kept;
        }
    }
    abort();
}

/* A right checksum has two spellings, and an ID means nothing where fragmenting is forbidden. */
static void normalise(struct span packet)
{
    uint8_t *checksum = checksum_field(packet);
    if (!checksum)
        abort();
    ck_assert(transport_checksum(packet) == 0);
    store_u16(checksum, 0);
    if (is_ipv4(packet.data) && load_u16(packet.data + IPV4_FRAGMENT_AT) & IPV4_DONT_FRAGMENT)
        store_u16(packet.data + IPV4_ID_AT, 0);
    ip_set_size(packet.data, packet.size);
}

static void expect_cutting_to_undo(void *context, const struct offload *offload,
                                   const struct iovec *parts, size_t count)
{
    static uint8_t memory[SUPER_PACKET_MAX];
    struct batch *batch = context;
    struct writer whole = writer_of(memory, count > 1 ? COALESCE_SIZE_MAX : sizeof memory);
    for (size_t i = 0; i < count; i++)
        write_bytes(&whole, parts[i].iov_base, parts[i].iov_len);
    struct ip_ends ends;
    struct segmenter segmenter;
    ck_assert(!whole.failed && count <= COALESCE_PARTS_MAX);
    ck_assert(ip_read_ends(writer_bytes(&whole), &ends) &&
              segmenter_start(&segmenter, writer_bytes(&whole), offload));
    for (size_t i = 0; i < count; i++) {
        struct span segment = next_segment(&segmenter);
        struct span original = claim_original(batch, &parts[i]);
        if (count > 1) {
            normalise(segment);
            normalise(original);
        }
        ck_assert(same_bytes(span_bytes(segment), span_bytes(original)));
        free(segment.data);
        free(original.data);
    }
    ck_assert(segmenter_next_size(&segmenter) == 0);
    batch->merged |= count > 1;
}

/* What may be merged, and then packets. Each must come out once, and as it went in. */
bool fuzz_coalesce(struct reader *input)
{
    struct batch batch = {.count = 0};
    enum merging merging = read_u8(input) % (MERGE_TCP_AND_UDP + 1);
    struct coalescer *coalescer = coalescer_new(merging, expect_cutting_to_undo, &batch);
    while (input->left > 0 && batch.count < PACKETS_MAX) {
        struct span packet = take_packet(input);
        if (!packet.data)
            continue;
        batch.packets[batch.count].given = packet;
        batch.packets[batch.count++].kept = exact_copy(span_bytes(packet));
        coalescer_add(coalescer, packet);
    }
    coalescer_flush(coalescer);
    coalescer_free(coalescer);
    for (size_t i = 0; i < batch.count; i++) {
        ck_assert_msg(!batch.packets[i].kept.data, "packet %zu is lost", i);
        free(batch.packets[i].given.data);
    }
    return batch.merged;
}

/* Packets of a client that may reach one port: each after a pause, with its direction and size.
 * Nothing else passes to a host that has not sent to the client. */
bool fuzz_filter(struct reader *input)
{
    struct acl_rule rules[] = {{{.ip.version = 4}, 0, 53, 53}, {{.ip.version = 6}, 0, 53, 53}};
    struct allowance allowance = {true, .rules = rules, .rule_count = COUNT_OF(rules)};
    struct conntrack_pool pool = {0};
    struct filter filter = {.conntrack.pool = &pool};
    ck_assert(acl_init(&filter.acl, &allowance, NULL, 0));
    struct ip_address callers[PACKETS_MAX];
    size_t caller_count = 0;
    struct header_copy copy = {0};
    struct headers copied = {0};
    bool passed = false;
    usec_t now = SECOND;
    for (size_t count = 0; count < PACKETS_MAX && input->left > 0; count++) {
        uint8_t choice = read_u8(input);
        now += choice / 2 * SECOND;
        conntrack_expire(&filter.conntrack, now);
        struct span packet = exact_copy(take_part(input));
        struct headers headers;
        bool readable = headers_read(span_bytes(packet), &headers);
        if (header_copy_matches(&copy, span_bytes(packet)))
            ck_assert(readable && headers.kind == copied.kind && !headers.fragmented &&
                      memcmp(&headers.tuple, &copied.tuple, sizeof headers.tuple) == 0);
        if (readable) {
            header_copy_take(&copy, span_bytes(packet));
            copied = headers;
        }
        free(packet.data);
        if (readable && choice % 2) {
            filter_to_client(&filter, &headers, now);
            ip_list_add(callers, &caller_count, PACKETS_MAX, &headers.tuple.source);
        } else if (readable && filter_from_client(&filter, &headers, now)) {
            bool called = false;
            for (size_t i = 0; i < caller_count; i++)
                called |= ip_equal(&callers[i], &headers.tuple.destination);
            ck_assert(called || headers.tuple.destination_port == 53 ||
                      headers.quoted.source_port == 53 ||
                      (headers.kind == PACKET_LATER_FRAGMENT && passed));
            passed = true;
        }
    }
    filter_free(&filter);
    ck_assert(pool.taken[FLOW_INBOUND] == 0 && !filter.conntrack.table);
    return passed;
}
