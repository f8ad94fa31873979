/* The table of RFC 6040, in both IP versions. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/packet/ecn.h"

enum { DROPPED = 4 };

/* With all other bits of the traffic class set, and for IPv4 any checksum. */
static void build(struct sample *sample, unsigned version, unsigned ecn, uint16_t id)
{
    sample_build(sample, &(struct shape){.version = version, .payload = 10, .id = id});
    if (version == 4) {
        sample->data[1] = (uint8_t)(0xfc | ecn);
    } else {
        sample->data[0] = 0x6f;
        sample->data[1] = (uint8_t)(0xc1 | ecn << 4);
    }
    sample_mend(sample);
}

START_TEST(the_outer_field_comes_in_as_figure_4_says_and_nothing_else_changes)
{
    static const unsigned results[4][4] = {/* by inner, then outer: Not-ECT, ECT(1), ECT(0), CE */
                                           {0, 0, 0, DROPPED},
                                           {1, 1, 1, 3},
                                           {2, 1, 2, 3},
                                           {3, 3, 3, 3}};
    static struct sample sample, expected;
    for (unsigned id = 0; id <= UINT16_MAX; id++) {
        unsigned inner = id % 4;
        uint8_t outer = id / 4 % 4;
        build(&sample, _i == 0 ? 4 : 6, inner, (uint16_t)id);
        build(&expected, _i == 0 ? 4 : 6, results[inner][outer] % 4, (uint16_t)id);
        if (ecn_of(sample.data) != inner ||
            ecn_carry_in(sample.data, outer) != (results[inner][outer] != DROPPED) ||
            memcmp(sample.data, expected.data, expected.size) != 0)
            ck_abort_msg("inner %u, outer %u, ID %u", inner, outer, id);
    }
}
END_TEST

START_TEST(a_mark_does_not_mend_a_damaged_header)
{
    static struct sample sample;
    build(&sample, 4, ECN_ECT_0, 0);
    sample.data[8] ^= 1;
    ck_assert(ecn_carry_in(sample.data, ECN_CE));
    ck_assert_uint_ne(naive_sum(0, sample.data, 20), 0xffff);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_outer_field_comes_in_as_figure_4_says_and_nothing_else_changes,
                        0, 2);
    tcase_add_test(tests, a_mark_does_not_mend_a_damaged_header);
}
