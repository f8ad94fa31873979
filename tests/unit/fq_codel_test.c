/* Whose turn it is, and who is told of congestion. A packet's `sequence` counts the additions. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/fq_codel.h"
#include "dtlsvpn/packet/ecn.h"

enum { MTU = 1400, BUDGET = 64 << 20 };

static const struct codel_settings unmanaged = {NEVER, 100 * MILLISECOND};
static const struct codel_settings managed = {5 * MILLISECOND, 100 * MILLISECOND};

static struct buffer_pool pool = {.budget = {BUDGET}};
static struct buffer_account memory = {.pool = &pool};
static struct drops drops;
static struct fq_codel queue = {.memory = &memory, .drops = &drops};
static uint64_t added, finished;

static void tear_down(void)
{
    fq_codel_clear(&queue, DROP_NOT_CONNECTED);
    ck_assert_uint_eq(added, finished + drops.count[DROP_CONGESTION] + drops.count[DROP_GIVEN_UP] +
                                 drops.count[DROP_NOT_CONNECTED]);
    ck_assert(pool.used == 0 && queue.count == 0 && queue.bytes == 0);
    buffer_pool_trim(&pool);
}

static void add(uint32_t flow, size_t size, uint8_t ecn, usec_t now)
{
    struct kept_packet *packet = fq_codel_add(&queue, fq_codel_flow(&queue, flow), size, now);
    added++;
    if (!packet)
        return;
    packet->sequence = added;
    uint8_t *ip = memset(kept_packet_ip(packet), 0, size);
    ip[0] = 0x45;
    ip[1] = ecn;
}

static void add_many(uint32_t flow, size_t size, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(flow, size, ECN_NOT_ECT, SECOND);
}

static struct kept_packet *take(const struct codel_settings *settings, usec_t now)
{
    struct flow_queue *flow;
    return fq_codel_take(&queue, settings, &flow, now);
}

/* Returns its flow. */
static uint32_t finish(struct kept_packet *packet)
{
    uint32_t flow = packet->flow_hash;
    kept_packet_free(&memory, packet);
    finished++;
    return flow;
}

static uint32_t next_flow(void)
{
    return finish(take(&unmanaged, SECOND));
}

START_TEST(a_flow_with_nothing_waiting_goes_ahead_of_a_bulk_one)
{
    add_many(1, MTU, 100);
    for (size_t i = 0; i < 10; i++) {
        for (size_t j = 0; j < 3; j++)
            ck_assert_uint_eq(next_flow(), 1);
        ck_assert(!fq_codel_next(&queue)->is_new);
        add_many(2, 84, 1);
        ck_assert(fq_codel_next(&queue)->is_new);
        ck_assert_uint_eq(next_flow(), 2);
    }
}
END_TEST

START_TEST(a_fast_flow_cannot_starve_others_by_keeping_its_queue_empty)
{
    add_many(1, MTU, 1000);
    size_t turns[3] = {0};
    for (size_t i = 0; i < 1000; i++) {
        if (fq_codel_flow(&queue, 2)->bytes == 0)
            add_many(2, MTU, 1);
        turns[next_flow()]++;
    }
    ck_assert_uint_gt(turns[1], 450);
}
END_TEST

START_TEST(flows_share_by_bytes_and_keep_their_order)
{
    enum { FLOWS = 5 };
    uint64_t seed = (uint64_t)_i, latest[FLOWS] = {0};
    for (uint32_t i = 0; i < 2000 * FLOWS; i++)
        add_many(i % FLOWS, 100 + sample_draw(&seed, 1 + i % FLOWS * 300), 1);
    size_t bytes[FLOWS] = {0};
    for (size_t i = 0; i < 2000; i++) {
        struct kept_packet *packet = take(&unmanaged, SECOND);
        quick_assert(packet->sequence > latest[packet->flow_hash]);
        latest[packet->flow_hash] = packet->sequence;
        bytes[packet->flow_hash] += packet->size;
        finish(packet);
    }
    for (size_t i = 1; i < FLOWS; i++)
        ck_assert_uint_le(MAX(bytes[0], bytes[i]) - MIN(bytes[0], bytes[i]), 3000);
}
END_TEST

/* It is full by its own limit, or by its account's. */
START_TEST(a_full_queue_drops_the_oldest_packets_of_its_longest_flow)
{
    size_t most = _i == 0 ? QUEUE_SIZE_MAX : 1 << 20;
    pool.budget.left = _i == 0 ? BUDGET : 2 * most;
    add_many(2, 100, 1);
    add_many(1, MTU, 2 * most / MTU);
    add_many(3, 100, 1);
    size_t taken[4] = {0};
    while (queue.count > 0) {
        struct kept_packet *packet = take(&unmanaged, SECOND);
        quick_assert(packet->flow_hash != 1 || packet->sequence > drops.count[DROP_CONGESTION]);
        taken[finish(packet)]++;
    }
    ck_assert(taken[2] == 1 && taken[3] == 1);
    ck_assert(taken[1] * MTU <= most && taken[1] * MTU > most / 10 * 8);
    ck_assert_ptr_null(take(&unmanaged, SECOND));
}
END_TEST

START_TEST(a_lost_packet_goes_first_in_its_flow_and_is_spared_until_its_lifetime_ends)
{
    add_many(1, MTU, 10);
    struct kept_packet *lost = take(&unmanaged, SECOND);
    fq_codel_add_lost(&queue, lost, SECOND);
    ck_assert_ptr_eq(take(&managed, SECOND + PACKET_LIFETIME), lost);
    fq_codel_add_lost(&queue, lost, SECOND + PACKET_LIFETIME);
    ck_assert_ptr_null(take(&managed, SECOND + PACKET_LIFETIME + 1));
    ck_assert_uint_eq(drops.count[DROP_GIVEN_UP], 1);
}
END_TEST

START_TEST(lost_packets_are_shed_last_and_only_for_other_accounts)
{
    struct packet_list lost = {0};
    add_many(1, MTU, 200);
    for (size_t i = 0; i < 100; i++)
        packet_list_append(&lost, take(&unmanaged, SECOND));
    while (lost.first)
        fq_codel_add_lost(&queue, packet_list_remove(&lost, NULL), SECOND);
    while (fq_codel_shorten(&queue))
        continue;
    ck_assert(queue.count == 100 && drops.count[DROP_CONGESTION] == 100);
    pool.budget.left = 0;
    while (fq_codel_shorten(&queue))
        continue;
    ck_assert(drops.count[DROP_GIVEN_UP] > 0 && !buffer_account_is_overdrawn(&memory));
}
END_TEST

START_TEST(beyond_the_limit_busy_flows_share_and_idle_ones_make_way)
{
    for (uint32_t flow = 0; flow < 2 * QUEUE_FLOWS_MAX; flow++)
        add_many(flow, 100, 1);
    ck_assert_uint_eq(HASH_COUNT(queue.flows), QUEUE_FLOWS_MAX);
    for (size_t i = 0; i < added; i++)
        next_flow();
    add_many(9999, 100, 1);
    ck_assert_uint_eq(next_flow(), 9999);
    ck_assert_uint_eq(HASH_COUNT(queue.flows), QUEUE_FLOWS_MAX);
}
END_TEST

/* The tear-down does the accounting. */
START_TEST(any_mix_of_additions_losses_and_shortage_accounts_for_every_packet)
{
    uint64_t seed = (uint64_t)_i;
    pool.budget.left = (size_t)20000 << _i;
    for (usec_t now = SECOND; now < 20 * SECOND; now += MILLISECOND) {
        size_t action = sample_draw(&seed, 8), before = queue.count;
        struct kept_packet *packet = action < 3 ? take(&managed, now) : NULL;
        quick_assert(action >= 3 || queue.count + (before > 0) == before);
        if (packet && action == 0)
            fq_codel_add_lost(&queue, packet, now);
        else if (packet)
            finish(packet);
        else if (action < 6)
            add(sample_draw(&seed, action == 5 ? 1000 : 3), 20 + sample_draw(&seed, MTU),
                (uint8_t)sample_draw(&seed, 2), now);
    }
    ck_assert(finished > 0 && drops.count[DROP_CONGESTION] > 0);
}
END_TEST

/* A packet leaves each millisecond, and `standing` always wait. Returns how many were signals. */
static size_t run(size_t standing, uint8_t ecn, usec_t from, usec_t to)
{
    size_t marked = 0;
    uint64_t dropped_before = drops.count[DROP_CONGESTION];
    for (usec_t now = from; now < to; now += MILLISECOND) {
        while (queue.count <= standing)
            add(1, MTU, ecn, now);
        struct kept_packet *packet = take(&managed, now);
        if (packet) {
            marked += ecn_of(kept_packet_ip(packet)) == ECN_CE;
            finish(packet);
        }
    }
    uint64_t dropped = drops.count[DROP_CONGESTION] - dropped_before;
    ck_assert_uint_eq(ecn == ECN_NOT_ECT ? marked : dropped, 0);
    return marked + (size_t)dropped;
}

START_TEST(a_standing_queue_is_signalled_ever_more_often_by_drop_or_by_mark)
{
    uint8_t ecn = _i == 0 ? ECN_NOT_ECT : ECN_ECT_0;
    ck_assert_uint_eq(run(8, ecn, SECOND, SECOND + managed.interval), 0);
    size_t early = run(8, ecn, SECOND + managed.interval, 2 * SECOND);
    ck_assert(early > 0 && run(8, ecn, 2 * SECOND, 3 * SECOND - managed.interval) > early);
}
END_TEST

START_TEST(a_short_queue_is_left_alone)
{
    ck_assert_uint_eq(run(4, ECN_NOT_ECT, SECOND, 10 * SECOND), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_test(tests, a_flow_with_nothing_waiting_goes_ahead_of_a_bulk_one);
    tcase_add_test(tests, a_fast_flow_cannot_starve_others_by_keeping_its_queue_empty);
    tcase_add_loop_test(tests, flows_share_by_bytes_and_keep_their_order, 0, 3);
    tcase_add_loop_test(tests, a_full_queue_drops_the_oldest_packets_of_its_longest_flow, 0, 2);
    tcase_add_test(tests,
                   a_lost_packet_goes_first_in_its_flow_and_is_spared_until_its_lifetime_ends);
    tcase_add_test(tests, lost_packets_are_shed_last_and_only_for_other_accounts);
    tcase_add_test(tests, beyond_the_limit_busy_flows_share_and_idle_ones_make_way);
    tcase_add_loop_test(tests, any_mix_of_additions_losses_and_shortage_accounts_for_every_packet,
                        0, 8);
    tcase_add_loop_test(tests, a_standing_queue_is_signalled_ever_more_often_by_drop_or_by_mark, 0,
                        2);
    tcase_add_test(tests, a_short_queue_is_left_alone);
}
