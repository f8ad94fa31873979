/* Checksums, the IP header and segmenting, against packets that are built independently. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/packet/checksum.h"
#include "dtlsvpn/packet/ip.h"
#include "dtlsvpn/packet/segment.h"

#include <netinet/in.h>

static struct sample sample;
static struct sample expected;

static struct bytes sample_bytes(void)
{
    return (struct bytes){sample.data, sample.size};
}

static void expect_next(struct segmenter *segmenter, uint8_t *guard_page, const struct shape *shape)
{
    sample_build(&expected, shape);
    ck_assert_uint_eq(segmenter_next_size(segmenter), expected.size);
    segmenter_write(segmenter, guard_page - expected.size);
    ck_assert(memcmp(guard_page - expected.size, expected.data, expected.size) == 0);
}

static void expect_segments(const struct shape *whole, const struct offload *offload)
{
    struct segmenter segmenter;
    uint8_t *out = guard_page_new();
    ck_assert(segmenter_start(&segmenter, span_bytes(guard_page_place(guard_page_new(), &sample)),
                              offload));
    for (size_t i = 0; i * offload->segment_size < whole->payload; i++) {
        struct shape shape = shape_of_segment(whole, offload->segment_size, i);
        expect_next(&segmenter, out, &shape);
    }
    ck_assert_uint_eq(segmenter_next_size(&segmenter), 0);
}

START_TEST(sums_agree_with_the_naive_one_at_every_size_and_alignment)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < 400; i++)
        sample.data[i] = (uint8_t)sample_draw(&seed, 256);
    uint8_t *guard_page = guard_page_new();
    for (size_t size = 0; size < 300; size++) {
        struct bytes bytes = {sample.data + sample_draw(&seed, 32), size};
        ck_assert_uint_eq(checksum_sum(bytes), naive_sum(0, bytes.data, size));
        ck_assert_uint_eq(checksum_copy(guard_page - size, bytes), naive_sum(0, bytes.data, size));
        ck_assert(memcmp(guard_page - size, bytes.data, size) == 0);
    }
}
END_TEST

START_TEST(the_largest_sum_loses_no_carry)
{
    memset(sample.data, 0xff, sizeof sample.data);
    ck_assert_uint_eq(checksum_sum((struct bytes){sample.data, sizeof sample.data}),
                      naive_sum(0, sample.data, sizeof sample.data));
}
END_TEST

START_TEST(ends_are_read_only_when_the_length_field_is_the_size)
{
    struct ip_ends ends;
    sample_build(&sample, &(struct shape){.version = _i == 0 ? 4 : 6, .payload = 10});
    ck_assert(ip_read_ends(sample_bytes(), &ends));
    struct address_text source = ip_text(&ends.source);
    struct address_text destination = ip_text(&ends.destination);
    ck_assert_str_eq(source.text, _i == 0 ? "192.0.2.2" : "2001:db8:1::2");
    ck_assert_str_eq(destination.text, _i == 0 ? "198.51.100.2" : "2001:db8:2::2");

    ck_assert(!ip_read_ends((struct bytes){sample.data, sample.size - 1}, &ends));
    ck_assert(!ip_read_ends((struct bytes){sample.data, sample.size + 1}, &ends));
    const uint8_t bad_first_bytes[] = {0x44, 0x4f, 0x55, 0x05};
    for (size_t i = 0; i < COUNT_OF(bad_first_bytes); i++) {
        sample.data[0] = bad_first_bytes[i];
        ck_assert(!ip_read_ends(sample_bytes(), &ends));
    }
}
END_TEST

START_TEST(segments_are_those_that_a_sender_without_offloads_makes)
{
    for (uint64_t round = 0, seed = 2; round < 200; round++) {
        struct shape whole = {.version = round % 2 == 0 ? 4 : 6};
        whole.ip_options = (size_t)8 * sample_draw(&seed, 3);
        whole.tcp_options = (size_t)4 * sample_draw(&seed, 11);
        whole.payload = 1 + sample_draw(&seed, 20000);
        whole.sequence = -sample_draw(&seed, 30000); /* so that both wrap */
        whole.id = (uint16_t)-sample_draw(&seed, 20);
        whole.flags = (uint8_t)(sample_draw(&seed, 256) & (FIN | PSH | CWR));
        sample_build(&sample, &whole);
        struct offload offload = sample_offload(&sample, (uint16_t)(1 + sample_draw(&seed, 1500)));
        expect_segments(&whole, &offload);
    }
}
END_TEST

START_TEST(the_largest_super_packets_are_cut)
{
    struct shape whole = {.version = _i == 0 ? 4 : 6, .payload = _i == 0 ? 65495 : 65515};
    sample_build(&sample, &whole);
    struct offload offload = sample_offload(&sample, 1400);
    expect_segments(&whole, &offload);
}
END_TEST

START_TEST(a_super_packet_without_a_partial_checksum_is_cut)
{
    struct shape whole = {.version = _i == 0 ? 4 : 6, .payload = 3000};
    sample_build(&sample, &whole);
    expect_segments(&whole, &(struct offload){.segment_size = 1400});
}
END_TEST

START_TEST(an_ordinary_packet_comes_out_whole_with_its_checksum_complete)
{
    struct shape shape = {.version = 6, .ip_options = 8, .payload = 333};
    sample_build(&sample, &shape);
    struct offload offload = _i == 0 ? (struct offload){0} : sample_offload(&sample, 0);
    struct segmenter segmenter;
    ck_assert(segmenter_start(&segmenter, sample_bytes(), &offload));
    expect_next(&segmenter, guard_page_new(), &shape);
    ck_assert_uint_eq(segmenter_next_size(&segmenter), 0);
}
END_TEST

START_TEST(a_udp_checksum_of_zero_is_sent_as_all_ones)
{
    /* The pseudo-header's sum, in the checksum field, and the length add up to 0xffff. */
    const uint8_t packet[28] = {0x45, 0, 0, 28, [9] = IPPROTO_UDP, [25] = 8, 0xff, 0xf7};
    struct offload offload = {.partial_checksum = true, .checksum_start = 20, .checksum_offset = 6};
    struct segmenter segmenter;
    uint8_t out[sizeof packet];
    ck_assert(segmenter_start(&segmenter, (struct bytes){packet, sizeof packet}, &offload));
    segmenter_write(&segmenter, out);
    ck_assert(out[26] == 0xff && out[27] == 0xff);
}
END_TEST

START_TEST(an_offload_that_does_not_fit_its_packet_is_refused)
{
    const struct offload misfits[] = {
        {.partial_checksum = true, .checksum_start = 16, .checksum_offset = 16},
        {.partial_checksum = true, .checksum_start = 123, .checksum_offset = 16},
        {.segment_size = 10, .partial_checksum = true, .checksum_start = 20, .checksum_offset = 6},
        {.segment_size = 10, .partial_checksum = true, .checksum_start = 40, .checksum_offset = 16},
    };
    struct segmenter segmenter;
    sample_build(&sample, &(struct shape){.version = 4, .payload = 100});
    for (size_t i = 0; i < COUNT_OF(misfits); i++)
        ck_assert(!segmenter_start(&segmenter, sample_bytes(), &misfits[i]));
    sample.data[9] = IPPROTO_SCTP;
    ck_assert(!segmenter_start(&segmenter, sample_bytes(), &(struct offload){.segment_size = 10}));
}
END_TEST

START_TEST(mangled_input_stays_within_its_bounds)
{
    uint8_t *in = guard_page_new();
    uint8_t *out = guard_page_new();
    size_t written = 0;
    for (uint64_t round = 0, seed = 3; round < 50000; round++) {
        sample_mangled(&sample, &seed);
        struct bytes packet = span_bytes(guard_page_place(in, &sample));
        struct offload offload = {.segment_size = (uint16_t)sample_draw(&seed, 8)};
        offload.partial_checksum = sample_draw(&seed, 2);
        offload.checksum_start = (uint16_t)sample_draw(&seed, 80);
        offload.checksum_offset = (uint16_t)(round % 2 == 0 ? 16 : sample_draw(&seed, 40));
        struct ip_ends ends;
        struct segmenter segmenter;
        if (!ip_read_ends(packet, &ends) || !segmenter_start(&segmenter, packet, &offload))
            continue;
        for (size_t size; (size = segmenter_next_size(&segmenter)) > 0; written++) {
            ck_assert_uint_le(size, packet.size);
            segmenter_write(&segmenter, out - size);
        }
    }
    ck_assert_uint_gt(written, 10000);
}
END_TEST

/* A super-packet, a packet with a partial checksum, and a finished one, in both IP versions. */
START_TEST(tcp_is_cut_smaller_to_fit_a_limit)
{
    struct shape whole = {
        .version = _i % 2 ? 6 : 4, .tcp_options = 12, .payload = 1300, .flags = PSH};
    sample_build(&sample, &whole);
    struct offload offload =
        _i < 4 ? sample_offload(&sample, _i < 2 ? 1000 : 0) : (struct offload){0};
    struct segmenter segmenter;
    ck_assert(segmenter_start(&segmenter, sample_bytes(), &offload));
    segmenter_limit(&segmenter, sample.size - whole.payload + 500);
    for (size_t i = 0; i < 3; i++) {
        struct shape shape = shape_of_segment(&whole, 500, i);
        expect_next(&segmenter, guard_page_new(), &shape);
    }
    ck_assert_uint_eq(segmenter_next_size(&segmenter), 0);
}
END_TEST

START_TEST(what_cutting_would_change_is_left_whole)
{
    const struct shape shapes[] = {{.flags = SYN}, {.flags = URG}, {.tcp_options = 20}, {0}};
    struct shape shape = shapes[_i];
    shape.version = 4;
    shape.payload = 1300;
    sample_build(&sample, &shape);
    if (_i == 3) /* damage that fresh checksums would hide */
        sample.data[sample.size - 1] ^= 1;
    struct segmenter segmenter;
    ck_assert(segmenter_start(&segmenter, sample_bytes(), &(struct offload){0}));
    segmenter_limit(&segmenter, 600);
    ck_assert_uint_eq(segmenter_next_size(&segmenter), sample.size);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, tcp_is_cut_smaller_to_fit_a_limit, 0, 6);
    tcase_add_loop_test(tests, what_cutting_would_change_is_left_whole, 0, 4);
    tcase_add_test(tests, sums_agree_with_the_naive_one_at_every_size_and_alignment);
    tcase_add_test(tests, the_largest_sum_loses_no_carry);
    tcase_add_loop_test(tests, ends_are_read_only_when_the_length_field_is_the_size, 0, 2);
    tcase_add_test(tests, segments_are_those_that_a_sender_without_offloads_makes);
    tcase_add_loop_test(tests, the_largest_super_packets_are_cut, 0, 2);
    tcase_add_loop_test(tests, a_super_packet_without_a_partial_checksum_is_cut, 0, 2);
    tcase_add_loop_test(tests, an_ordinary_packet_comes_out_whole_with_its_checksum_complete, 0, 2);
    tcase_add_test(tests, a_udp_checksum_of_zero_is_sent_as_all_ones);
    tcase_add_test(tests, an_offload_that_does_not_fit_its_packet_is_refused);
    tcase_add_test(tests, mangled_input_stays_within_its_bounds);
}
