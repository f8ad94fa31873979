/* Which flow an inner packet belongs to, and what kind of traffic it is. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/packet/ip.h"

#include <netinet/in.h>

static struct sample sample;

static uint32_t hash_of(struct shape shape, uint32_t secret)
{
    sample_build(&sample, &shape);
    return ip_flow_hash((struct bytes){sample.data, sample.size}, secret);
}

START_TEST(a_flow_is_known_by_its_ports_and_not_by_its_contents)
{
    struct shape shape = {.version = _i == 0 ? 4 : 6, .port = 1};
    uint32_t hash = hash_of(shape, 1);
    ck_assert_uint_ne(hash_of(shape, 2), hash);
    shape.payload = shape.sequence = shape.id = 100;
    ck_assert_uint_eq(hash_of(shape, 1), hash);
    shape.port++;
    ck_assert_uint_ne(hash_of(shape, 1), hash);
}
END_TEST

static struct bytes packet_of(struct shape shape, unsigned protocol, unsigned dscp)
{
    sample_build(&sample, &shape);
    unsigned traffic_class = dscp << 2 | 3; /* with a mark of congestion */
    if (shape.version == 4) {
        sample.data[1] = (uint8_t)traffic_class;
        sample.data[9] = (uint8_t)protocol;
    } else {
        sample.data[0] = (uint8_t)(0x60 | traffic_class >> 4);
        sample.data[1] = (uint8_t)(traffic_class << 4 | 0xf);
        sample.data[6] = (uint8_t)protocol;
    }
    return (struct bytes){sample.data, sample.size};
}

static enum traffic_kind kind_of(struct shape shape, unsigned protocol, unsigned dscp)
{
    return ip_traffic_kind(packet_of(shape, protocol, dscp));
}

START_TEST(tcp_is_an_ack_unless_it_has_a_payload_or_ends_its_connection)
{
    enum { EF = 46 };
    struct shape shape = {
        .version = _i == 0 ? 4 : 6, .ip_options = _i == 0 ? 8 : 0, .tcp_options = 12};
    ck_assert_int_eq(kind_of(shape, IPPROTO_TCP, EF), TRAFFIC_TCP_ACK);
    shape.flags = FIN;
    ck_assert_int_eq(kind_of(shape, IPPROTO_TCP, 0), TRAFFIC_TCP_DATA);
    shape.flags = RST;
    ck_assert_int_eq(kind_of(shape, IPPROTO_TCP, 0), TRAFFIC_TCP_DATA);
    shape.flags = 0;
    shape.payload = 1;
    ck_assert_int_eq(kind_of(shape, IPPROTO_TCP, EF), TRAFFIC_TCP_DATA);
}
END_TEST

START_TEST(other_protocols_are_real_time_from_cs4_to_ef)
{
    struct shape shape = {.version = _i == 0 ? 4 : 6};
    for (unsigned dscp = 0; dscp < 64; dscp++)
        ck_assert_int_eq(kind_of(shape, IPPROTO_UDP, dscp),
                         dscp >= 32 && dscp <= 46 ? TRAFFIC_REAL_TIME : TRAFFIC_OTHER);
    ck_assert_int_eq(kind_of(shape, IPPROTO_SCTP, 0), TRAFFIC_SCTP);
}
END_TEST

START_TEST(the_dscp_marks_even_tcp_as_real_time)
{
    struct shape shape = {.version = _i == 0 ? 4 : 6, .payload = 1};
    for (unsigned dscp = 0; dscp < 64; dscp++)
        ck_assert_int_eq(ip_is_real_time(packet_of(shape, IPPROTO_TCP, dscp).data),
                         dscp >= 32 && dscp <= 46);
}
END_TEST

START_TEST(a_fragment_is_not_read_as_tcp)
{
    sample_build(&sample, &(struct shape){.version = 4, .may_fragment = true});
    sample.data[7] = 1; /* its offset */
    ck_assert_int_eq(ip_traffic_kind((struct bytes){sample.data, sample.size}), TRAFFIC_OTHER);
}
END_TEST

START_TEST(a_mangled_packet_is_not_read_beyond_its_end)
{
    uint8_t *guard_page = guard_page_new();
    uint64_t seed = 1;
    size_t kinds[TRAFFIC_OTHER + 1] = {0};
    for (size_t i = 0; i < 20000; i++) {
        sample_mangled(&sample, &seed);
        struct bytes packet = span_bytes(guard_page_place(guard_page, &sample));
        struct ip_ends ends;
        if (ip_read_ends(packet, &ends))
            kinds[ip_traffic_kind(packet)]++;
    }
    ck_assert(kinds[TRAFFIC_TCP_DATA] > 0 && kinds[TRAFFIC_TCP_ACK] > 0 &&
              kinds[TRAFFIC_OTHER] > 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_flow_is_known_by_its_ports_and_not_by_its_contents, 0, 2);
    tcase_add_loop_test(tests, tcp_is_an_ack_unless_it_has_a_payload_or_ends_its_connection, 0, 2);
    tcase_add_loop_test(tests, other_protocols_are_real_time_from_cs4_to_ef, 0, 2);
    tcase_add_loop_test(tests, the_dscp_marks_even_tcp_as_real_time, 0, 2);
    tcase_add_test(tests, a_fragment_is_not_read_as_tcp);
    tcase_add_test(tests, a_mangled_packet_is_not_read_beyond_its_end);
}
