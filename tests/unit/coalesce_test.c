/* What merges, what does not, and that no flow's packets are changed or reordered either way. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/packet/coalesce.h"
#include "dtlsvpn/packet/ip.h"
#include "dtlsvpn/packet/segment.h"

#include <netinet/in.h>

enum { PACKETS_MAX = 1024, FLOWS_MAX = 2 * COALESCE_FLOWS_MAX };

struct delivery {
    struct bytes packet;
    struct offload offload;
    size_t parts;
};

static uint8_t arena_memory[8 << 20];
static struct writer arena;
static struct sample sample;
static struct coalescer *coalescer;
static struct delivery deliveries[PACKETS_MAX];
static size_t delivered;

static void record(void *context, const struct offload *offload, const struct iovec *parts,
                   size_t count)
{
    (void)context;
    size_t start = arena.size;
    for (size_t i = 0; i < count; i++)
        write_bytes(&arena, parts[i].iov_base, parts[i].iov_len);
    ck_assert(!arena.failed && delivered < PACKETS_MAX);
    deliveries[delivered++] =
        (struct delivery){{arena.start + start, arena.size - start}, *offload, count};
}

static void forget(void)
{
    arena = writer_of(arena_memory, sizeof arena_memory);
    delivered = 0;
}

static void set_up(void)
{
    forget();
    coalescer = coalescer_new(MERGE_TCP_AND_UDP, record, NULL);
}

static void tear_down(void)
{
    coalescer_free(coalescer);
}

static struct span claim(size_t size)
{
    struct span room = {write_room(&arena, size), size};
    ck_assert_ptr_nonnull(room.data);
    return room;
}

static void add_sample(void)
{
    struct span packet = claim(sample.size);
    memcpy(packet.data, sample.data, sample.size);
    coalescer_add(coalescer, packet);
}

/* Adds a segment, and moves the shape on to the next. */
static void add_next(struct shape *shape)
{
    sample_build(&sample, shape);
    add_sample();
    shape->sequence += (uint32_t)shape->payload;
    shape->id++;
}

static bool is_sample(struct bytes packet)
{
    return packet.size == sample.size && memcmp(packet.data, sample.data, sample.size) == 0;
}

/* Flushes. `expected` has a digit for each packet delivered: the number of segments in it. */
static void expect_parts(const char *expected)
{
    coalescer_flush(coalescer);
    char parts[PACKETS_MAX + 1] = "";
    for (size_t i = 0; i < delivered; i++)
        parts[i] = (char)('0' + deliveries[i].parts);
    ck_assert_str_eq(parts, expected);
}

START_TEST(merging_undoes_segmenting)
{
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        uint16_t segment_size = (uint16_t)(1 + sample_draw(&seed, 1000));
        struct shape whole = {.version = round % 2 == 0 ? 4 : 6, .may_fragment = round % 4 == 0};
        whole.tcp_options = (size_t)4 * sample_draw(&seed, 11);
        whole.payload = segment_size + 1U + sample_draw(&seed, (size_t)63 * segment_size);
        whole.sequence = -sample_draw(&seed, 30000);
        whole.flags = sample_draw(&seed, 2) ? PSH : 0;
        sample_build(&sample, &whole);
        struct offload offload = sample_offload(&sample, segment_size);

        forget();
        struct segmenter segmenter;
        ck_assert(segmenter_start(&segmenter, (struct bytes){sample.data, sample.size}, &offload));
        while (segmenter_next_size(&segmenter) > 0) {
            struct span segment = claim(segmenter_next_size(&segmenter));
            segmenter_write(&segmenter, segment.data);
            coalescer_add(coalescer, segment);
        }
        coalescer_flush(coalescer);

        ck_assert_uint_eq(delivered, 1);
        ck_assert(is_sample(deliveries[0].packet));
        ck_assert_uint_eq(deliveries[0].offload.segment_size, segment_size);
        ck_assert_uint_eq(deliveries[0].offload.header_size, sample.size - whole.payload);
    }
}
END_TEST

/* Each flips bits in one byte of the second of two segments. */
static const struct difference {
    size_t at;
    unsigned version;
    uint8_t bits;
    bool damage; /* the checksums are left wrong */
} differences[] = {
    {1, 4, 0x04, false},       /* DSCP */
    {1, 4, 0x03, false},       /* ECN */
    {6, 4, 0x40, false},       /* DF */
    {6, 4, 0x20, false},       /* more fragments */
    {7, 4, 0x01, false},       /* fragment offset */
    {8, 4, 0x01, false},       /* TTL */
    {15, 4, 0x01, false},      /* source */
    {19, 4, 0x01, false},      /* destination */
    {20 + 1, 4, 0x01, false},  /* source port */
    {20 + 3, 4, 0x01, false},  /* destination port */
    {20 + 7, 4, 0x01, false},  /* sequence number */
    {20 + 11, 4, 0x01, false}, /* acknowledgement */
    {20 + 12, 4, 0xf0, false}, /* header size */
    {20 + 13, 4, FIN, false},  {20 + 13, 4, SYN, false}, {20 + 13, 4, RST, false},
    {20 + 13, 4, URG, false},  {20 + 13, 4, CWR, false}, {20 + 13, 4, 0x40, false}, /* ECE */
    {20 + 15, 4, 0x01, false},                                                      /* window */
    {20 + 31, 4, 0x01, false},                                                      /* options */
    {1, 6, 0x30, false},                                                            /* ECN */
    {3, 6, 0x01, false},                                                            /* flow label */
    {7, 6, 0x01, false},                                                            /* hop limit */
    {39, 6, 0x01, false}, /* destination */
    {10, 4, 0x01, true},  /* header checksum */
    {100, 4, 0x01, true}, /* payload */
    {100, 6, 0x01, true},
};

START_TEST(a_segment_that_differs_or_is_damaged_passes_alone_and_unchanged)
{
    const struct difference *difference = &differences[_i];
    struct shape shape = {.version = difference->version, .tcp_options = 12, .payload = 100};
    add_next(&shape);
    sample_build(&sample, &shape);
    sample.data[difference->at] ^= difference->bits;
    if (!difference->damage)
        sample_mend(&sample);
    add_sample();
    expect_parts("11");
    ck_assert(is_sample(deliveries[1].packet));
    ck_assert(!deliveries[0].offload.partial_checksum && !deliveries[1].offload.partial_checksum);
}
END_TEST

START_TEST(nothing_joins_a_damaged_segment)
{
    struct shape shape = {.version = 4, .payload = 100};
    sample_build(&sample, &shape);
    sample.data[100] ^= 1;
    add_sample();
    shape.sequence = 100;
    add_next(&shape);
    add_next(&shape);
    expect_parts("12");
}
END_TEST

START_TEST(ids_matter_only_in_packets_that_may_be_fragmented)
{
    struct shape shape = {.version = 4, .payload = 100, .may_fragment = _i};
    add_next(&shape);
    shape.id = 77;
    add_next(&shape);
    expect_parts(shape.may_fragment ? "11" : "2");
}
END_TEST

START_TEST(packets_with_ip_options_are_not_merged)
{
    struct shape shape = {.version = _i == 0 ? 4 : 6, .ip_options = 8, .payload = 100};
    add_next(&shape);
    add_next(&shape);
    expect_parts("11");
}
END_TEST

START_TEST(a_short_segment_ends_a_run_and_a_longer_one_starts_a_new_one)
{
    struct shape shape = {.version = 4};
    const size_t sizes[] = {100, 100, 50, 50, 50, 100, 100, 100, 100};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        shape.payload = sizes[i];
        add_next(&shape);
    }
    expect_parts("324");
}
END_TEST

START_TEST(a_run_keeps_within_the_limits_of_one_write)
{
    struct shape shape = {.version = 6, .payload = _i == 0 ? 10 : 1400};
    for (size_t i = 0; i < 70; i++)
        add_next(&shape);
    coalescer_flush(coalescer);
    ck_assert_uint_eq(delivered, 2);
    ck_assert_uint_eq(deliveries[0].parts, _i == 0 ? COALESCE_PARTS_MAX : 46);
    ck_assert_uint_eq(deliveries[0].parts + deliveries[1].parts, 70);
}
END_TEST

START_TEST(interleaved_flows_merge_each_by_itself_around_other_protocols)
{
    for (uint32_t round = 0; round < 3; round++) {
        for (size_t flow = 0; flow < COALESCE_FLOWS_MAX; flow++)
            add_next(&(struct shape){
                .version = 4, .payload = 9, .sequence = 9 * round, .port = (uint16_t)flow});
        sample.data[9] = IPPROTO_SCTP;
        add_sample();
    }
    expect_parts("11133333333");
}
END_TEST

enum flaw { SOUND, NO_CHECKSUM, DAMAGED, PADDED, OTHER_PORT, FLAW_COUNT };

/* Makes a datagram of the sample: its TCP header from the ninth byte on becomes payload. */
static void add_datagram(enum flaw flaw)
{
    sample_build(&sample, &(struct shape){.version = 6, .payload = 80, .port = flaw == OTHER_PORT});
    uint8_t *udp = sample.data + sample.tcp_start;
    const uint8_t size = 100;
    sample.data[6] = IPPROTO_UDP;
    memcpy(udp + 4, (uint8_t[]){0, flaw == PADDED ? size - 2 : size, 0, 0}, 4);
    uint16_t sum =
        (uint16_t)~naive_sum(naive_sum(IPPROTO_UDP + size, sample.data + 8, 32), udp, size);
    /* Without a checksum, the sum is made right in what was the urgent pointer. */
    memcpy(udp + (flaw == NO_CHECKSUM ? 18 : 6), (uint8_t[]){(uint8_t)(sum >> 8), (uint8_t)sum}, 2);
    udp[size - 1] ^= flaw == DAMAGED;
    add_sample();
}

START_TEST(datagrams_merge_only_if_cutting_would_give_them_back)
{
    for (size_t i = 0; i < 5; i++)
        add_datagram(i == 2 ? (enum flaw)_i : SOUND);
    expect_parts(_i == SOUND ? "5" : _i == OTHER_PORT ? "41" : "212");
    ck_assert(offload_is_merged_udp(&deliveries[0].offload));

    forget();
    coalescer_set_merging(coalescer, MERGE_TCP);
    add_datagram(SOUND);
    add_datagram(SOUND);
    expect_parts("11");
}
END_TEST

START_TEST(without_merging_each_packet_goes_straight_through)
{
    coalescer_free(coalescer);
    coalescer = coalescer_new(MERGE_NOTHING, record, NULL);
    struct shape shape = {.version = 4, .payload = 100};
    add_next(&shape);
    add_next(&shape);
    ck_assert_uint_eq(delivered, 2);
}
END_TEST

/* What was sent in one flow, and how much of it has arrived. */
struct history {
    struct shape sent[PACKETS_MAX];
    size_t count;
    size_t arrived;
};

static void expect_in_order(struct history *flows, const struct delivery *delivery)
{
    struct segmenter segmenter;
    ck_assert(segmenter_start(&segmenter, delivery->packet, &delivery->offload));
    while (segmenter_next_size(&segmenter) > 0) {
        struct span segment = claim(segmenter_next_size(&segmenter));
        segmenter_write(&segmenter, segment.data);
        bool found = false;
        for (struct history *flow = flows; !found && flow < flows + FLOWS_MAX; flow++) {
            if (flow->arrived == flow->count)
                continue;
            sample_build(&sample, &flow->sent[flow->arrived]);
            found = is_sample(span_bytes(segment));
            flow->arrived += found;
        }
        ck_assert_msg(found, "a packet came out that is next in no flow");
    }
}

START_TEST(any_mix_of_flows_comes_out_unchanged_and_each_in_its_order)
{
    static struct history flows[FLOWS_MAX];
    struct shape next[FLOWS_MAX];
    for (size_t flow = 0; flow < FLOWS_MAX; flow++) {
        flows[flow].count = flows[flow].arrived = 0;
        next[flow] = (struct shape){.version = flow % 2 == 0 ? 4 : 6, .port = (uint16_t)(flow / 2)};
    }
    uint64_t seed = (uint64_t)_i;
    for (size_t i = 0; i < PACKETS_MAX; i++) {
        size_t flow = sample_draw(&seed, (size_t)_i);
        struct shape *shape = &next[flow];
        uint32_t oddity = sample_draw(&seed, 40);
        shape->payload = oddity == 0 ? 0 : oddity == 1 ? 31 : 60;
        shape->flags = oddity == 2 ? PSH : oddity == 3 ? FIN : oddity == 4 ? CWR : 0;
        shape->ip_options = oddity == 5 ? 8 : 0;
        shape->sequence += oddity == 6 ? 60 : 0;
        flows[flow].sent[flows[flow].count++] = *shape;
        add_next(shape);
    }
    coalescer_flush(coalescer);

    ck_assert_uint_lt(delivered, PACKETS_MAX * 3 / 4);
    for (size_t i = 0; i < delivered; i++)
        expect_in_order(flows, &deliveries[i]);
    for (size_t flow = 0; flow < FLOWS_MAX; flow++)
        ck_assert_uint_eq(flows[flow].arrived, flows[flow].count);
}
END_TEST

START_TEST(mangled_packets_stay_within_their_bounds_and_none_is_lost)
{
    uint8_t *pages[] = {guard_page_new(), guard_page_new(), guard_page_new()};
    for (uint64_t round = 0, seed = 2; round < 15000; round++) {
        size_t added = 0;
        forget();
        for (size_t i = 0; i < COUNT_OF(pages); i++) {
            sample_mangled(&sample, &seed);
            struct span packet = guard_page_place(pages[i], &sample);
            struct ip_ends ends;
            if (ip_read_ends(span_bytes(packet), &ends)) {
                coalescer_add(coalescer, packet);
                added++;
            }
        }
        coalescer_flush(coalescer);
        for (size_t i = 0; i < delivered; i++)
            added -= deliveries[i].parts;
        ck_assert_uint_eq(added, 0);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, merging_undoes_segmenting);
    tcase_add_loop_test(tests, a_segment_that_differs_or_is_damaged_passes_alone_and_unchanged, 0,
                        COUNT_OF(differences));
    tcase_add_test(tests, nothing_joins_a_damaged_segment);
    tcase_add_loop_test(tests, ids_matter_only_in_packets_that_may_be_fragmented, 0, 2);
    tcase_add_loop_test(tests, packets_with_ip_options_are_not_merged, 0, 2);
    tcase_add_test(tests, a_short_segment_ends_a_run_and_a_longer_one_starts_a_new_one);
    tcase_add_loop_test(tests, a_run_keeps_within_the_limits_of_one_write, 0, 2);
    tcase_add_test(tests, interleaved_flows_merge_each_by_itself_around_other_protocols);
    tcase_add_loop_test(tests, datagrams_merge_only_if_cutting_would_give_them_back, 0, FLAW_COUNT);
    tcase_add_test(tests, without_merging_each_packet_goes_straight_through);
    tcase_add_loop_test(tests, any_mix_of_flows_comes_out_unchanged_and_each_in_its_order, 1,
                        FLOWS_MAX + 1);
    tcase_add_test(tests, mangled_packets_stay_within_their_bounds_and_none_is_lost);
}
