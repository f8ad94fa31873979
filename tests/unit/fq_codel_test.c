/* Whose turn it is, and who is told of congestion. A packet's ID is its number, its TTL its
 * flow. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/multipath/fq_codel.h"
#include "dtlsvpn/packet/ecn.h"
#include "dtlsvpn/packet/ip.h"

enum { MTU = 1400, ID_AT = 4, FLOW_AT = 8 };

static struct fq_codel *queue;
static uint64_t dropped;

static void set_up(void)
{
    dropped = 0;
    queue = fq_codel_new(MTU, &dropped);
}

static void tear_down(void)
{
    fq_codel_free(queue);
}

static void add(uint8_t flow, size_t size, uint8_t ecn, usec_t now)
{
    static uint8_t number;
    uint8_t *packet = memset(fq_codel_add(queue, flow, size, now), 0, size);
    packet[0] = 0x45;
    packet[1] = ecn;
    packet[ID_AT] = number++;
    packet[FLOW_AT] = flow;
}

START_TEST(a_flow_with_nothing_waiting_goes_ahead_of_a_bulk_one)
{
    for (size_t i = 0; i < 100; i++)
        add(1, MTU, 0, SECOND);
    for (size_t i = 0; i < 10; i++) {
        for (size_t j = 0; j < 3; j++)
            ck_assert_uint_eq(fq_codel_take(queue, SECOND).data[FLOW_AT], 1);
        add(2, 84, 0, SECOND);
        ck_assert_uint_eq(fq_codel_take(queue, SECOND).data[FLOW_AT], 2);
    }
}
END_TEST

START_TEST(flows_share_by_bytes_and_keep_their_order)
{
    for (size_t i = 0; i < 250; i++)
        add(1, MTU, 0, SECOND);
    for (size_t i = 0; i < 250; i++)
        add(2, 200, 0, SECOND);
    size_t bytes[3] = {0};
    uint8_t next[3] = {0};
    for (size_t i = 0; i < 200; i++) {
        struct bytes packet = fq_codel_take(queue, SECOND);
        uint8_t flow = packet.data[FLOW_AT];
        ck_assert(bytes[flow] == 0 || packet.data[ID_AT] == next[flow]);
        next[flow] = (uint8_t)(packet.data[ID_AT] + 1);
        bytes[flow] += packet.size;
    }
    ck_assert_uint_le(MAX(bytes[1], bytes[2]) - MIN(bytes[1], bytes[2]), MTU);
}
END_TEST

START_TEST(a_full_queue_drops_from_its_longest_flow_and_accounts_for_every_packet)
{
    const size_t flood = 5000;
    add(2, 100, 0, SECOND);
    for (size_t i = 0; i < flood; i++)
        add(1, MTU, 0, SECOND);
    add(3, 100, 0, SECOND);
    size_t taken[4] = {0};
    while (!fq_codel_is_empty(queue))
        taken[fq_codel_take(queue, SECOND).data[FLOW_AT]]++;
    ck_assert(taken[2] == 1 && taken[3] == 1 && taken[1] + dropped == flood);
    ck_assert(taken[1] <= QUEUE_PACKETS_MAX && taken[1] > (size_t)QUEUE_PACKETS_MAX / 10 * 9);
    ck_assert_uint_eq(fq_codel_take(queue, SECOND).size, 0);
    ck_assert_ptr_null(fq_codel_add(queue, 1, MTU + 1, SECOND));
}
END_TEST

/* A packet leaves each millisecond, and `standing` always wait. Returns how many were signals. */
static size_t run(size_t standing, uint8_t ecn, usec_t from, usec_t to)
{
    static size_t added, taken;
    size_t marked = 0;
    uint64_t dropped_before = dropped;
    if (fq_codel_is_empty(queue))
        added = taken = 0;
    for (usec_t now = from; now < to; now += MILLISECOND, taken++) {
        for (; added - taken - dropped <= standing; added++)
            add(1, MTU, ecn, now);
        marked += ecn_of(fq_codel_take(queue, now).data) == ECN_CE;
    }
    ck_assert_uint_eq(ecn == ECN_NOT_ECT ? marked : dropped, 0);
    return marked + dropped - dropped_before;
}

/* The nth signal comes after 100 ms times the sum of 1/sqrt(i), for i below n. */
START_TEST(a_standing_queue_is_signalled_ever_more_often_by_drop_or_by_mark)
{
    uint8_t ecn = _i == 0 ? ECN_NOT_ECT : ECN_ECT_0;
    ck_assert_uint_eq(run(20, ecn, SECOND, SECOND + 104 * MILLISECOND), 0);
    ck_assert_uint_eq(run(20, ecn, SECOND + 104 * MILLISECOND, SECOND + 200 * MILLISECOND), 1);
    ck_assert_uint_eq(run(20, ecn, SECOND + 200 * MILLISECOND, SECOND + 615 * MILLISECOND), 10);
}
END_TEST

START_TEST(a_short_queue_is_left_alone)
{
    ck_assert_uint_eq(run(4, ECN_NOT_ECT, SECOND, 10 * SECOND), 0);
}
END_TEST

static uint32_t hash_of(struct shape shape, uint32_t secret)
{
    static struct sample sample;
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

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_flow_with_nothing_waiting_goes_ahead_of_a_bulk_one);
    tcase_add_test(tests, flows_share_by_bytes_and_keep_their_order);
    tcase_add_test(tests, a_full_queue_drops_from_its_longest_flow_and_accounts_for_every_packet);
    tcase_add_loop_test(tests, a_standing_queue_is_signalled_ever_more_often_by_drop_or_by_mark, 0,
                        2);
    tcase_add_test(tests, a_short_queue_is_left_alone);
    tcase_add_loop_test(tests, a_flow_is_known_by_its_ports_and_not_by_its_contents, 0, 2);
}
