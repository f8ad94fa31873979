/* Which of several paths a packet takes, and the number that it gets. A path's index is also its
 * number space. No test depends on the size of a window. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/packet_number.h"
#include "dtlsvpn/multipath/scheduler.h"

enum { FAST, SLOW, LAGGING, PATH_COUNT };
enum { SIZE = 1200, BUDGET = 64 << 20, RECORDS_MAX = 8192, FIRST_ID = PACKET_ID_MASK - 2 };
enum { BEYOND_ANY_WINDOW = 2000 };

static const usec_t rtts[PATH_COUNT] = {10 * MILLISECOND, 40 * MILLISECOND, 460 * MILLISECOND};

static struct buffer_pool pool = {.budget = {BUDGET}};
static struct drops drops;
static struct scheduler *scheduler;
static struct path paths[PATH_COUNT];
static usec_t now = HOUR;

/* What has been sent, by path and record number. */
static struct transmitted {
    struct packet_number number;
    bool is_repeat, is_copy;
    usec_t at;
} records[PATH_COUNT][RECORDS_MAX];
static size_t sent[PATH_COUNT];

static void set_up(void)
{
    scheduler = scheduler_new(&pool, &drops, true, true, FIRST_ID);
    for (uint32_t i = 0; i < PATH_COUNT; i++) {
        path_init(&paths[i], &(struct flow){.remote.ip.version = 4, .socket = i}, (uint16_t)i,
                  1500);
        rtt_add_sample(&paths[i].rtt, rtts[i]);
    }
}

static void tear_down(void)
{
    scheduler_free(scheduler);
    ck_assert(pool.used == 0 && pool.cached == 0);
}

/* A bit for each path. */
static void allow(unsigned mask, bool failed)
{
    struct path_set allowed = {0};
    for (size_t i = 0; i < PATH_COUNT; i++)
        if (mask >> i & 1)
            allowed.paths[allowed.count++] = &paths[i];
    allowed.mode = allowed.count > 1 ? MULTIPATH_BOND : MULTIPATH_FAILOVER;
    scheduler_set_paths(scheduler, &allowed, failed, now);
}

enum { ALL = (1 << PATH_COUNT) - 1 };

static void enqueue(uint32_t flow, enum packet_order order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct kept_packet *packet =
            fq_codel_add(&scheduler->queue, fq_codel_flow(&scheduler->queue, flow), SIZE, now);
        packet->order = (uint8_t)order;
        memset(packet->content, 0, PACKET_NUMBER_SIZE + SIZE);
    }
}

static void transmit(void)
{
    for (struct transmission next; scheduler_next(scheduler, &next, now);) {
        struct kept_packet *packet = next.packet;
        packet->space = next.subflow->path->id;
        packet->sequence = sent[packet->space]++;
        packet->wire_size = SIZE;
        quick_assert(packet->sequence < RECORDS_MAX);
        struct reader reader = reader_of((struct bytes){packet->content, PACKET_NUMBER_SIZE});
        records[packet->space][packet->sequence] = (struct transmitted){
            packet_number_read(&reader), next.is_repeat, packet->is_spare, now};
        scheduler_sent(scheduler, &next, now);
    }
}

static void send_packets(size_t count)
{
    fq_codel_flow(&scheduler->queue, 1)->sparse_until = now + SECOND; /* a bulk flow */
    enqueue(1, ORDER_ALWAYS, count);
    transmit();
}

static void advance(usec_t to)
{
    now = to;
    scheduler_advance(scheduler, now);
    transmit();
}

/* Of `count` records up to `largest`, which has just taken the path's round trip. */
static void acknowledge(uint32_t path, size_t largest, size_t count)
{
    struct ack ack = {path, largest, (uint32_t)(now - rtts[path] / 2), .run_count = 1,
                      .runs = {(uint16_t)count}};
    scheduler_ack(scheduler, &ack, &paths[path], now);
}

START_TEST(a_sparse_flow_takes_the_two_quickest_paths)
{
    allow(ALL, false);
    enqueue(1, ORDER_UNLESS_SPARSE, 1);
    transmit();
    ck_assert(sent[FAST] == 1 && sent[SLOW] == 1 && sent[LAGGING] == 0);
    ck_assert(!records[FAST][0].is_copy && records[SLOW][0].is_copy);
    ck_assert_uint_eq(records[FAST][0].number.id, records[SLOW][0].number.id);
    now += rtts[FAST];
    acknowledge(FAST, 0, 1);
    ck_assert(scheduler_is_empty(scheduler));
    advance(now + MINUTE);
    ck_assert(sent[FAST] == 1 && sent[SLOW] == 1); /* a copy is never sent again */
}
END_TEST

START_TEST(a_path_that_stays_full_spills_over_and_one_that_lags_gets_only_copies)
{
    allow(ALL, false);
    send_packets(BEYOND_ANY_WINDOW);
    ck_assert(sent[FAST] > 0 && sent[SLOW] == 0);
    for (size_t i = 0, acked[PATH_COUNT] = {0}; i < 100; i++) {
        for (uint32_t path = FAST; path <= SLOW; path++)
            for (; acked[path] < sent[path] && records[path][acked[path]].at + rtts[path] <= now;
                 acked[path]++)
                acknowledge(path, acked[path], 1);
        advance(now + MILLISECOND);
    }
    ck_assert(sent[SLOW] > 0 && !records[SLOW][0].is_copy);
    for (size_t i = 0; i < sent[LAGGING]; i++)
        ck_assert(records[LAGGING][i].is_copy);
}
END_TEST

START_TEST(an_overdue_packet_goes_on_another_path_which_is_used_until_the_ack_comes)
{
    allow(1 << FAST | 1 << SLOW, false);
    send_packets(1);
    advance(now + rtts[FAST] + ACK_DELAY);
    ck_assert_uint_eq(sent[SLOW], 0);
    advance(scheduler_deadline(scheduler));
    advance(now + 10 * MILLISECOND);
    ck_assert(sent[SLOW] == 1 && records[SLOW][0].is_repeat);
    ck_assert_uint_eq(records[SLOW][0].number.id, records[FAST][0].number.id);
    send_packets(1);
    ck_assert(sent[SLOW] == 2 && (sent[FAST] == 1 || records[FAST][sent[FAST] - 1].is_copy));
    now += rtts[FAST];
    acknowledge(FAST, sent[FAST] - 1, sent[FAST]);
    send_packets(1);
    ck_assert(sent[SLOW] == 2 && !records[FAST][sent[FAST] - 1].is_copy);
}
END_TEST

START_TEST(what_a_failed_path_has_not_delivered_goes_on_another_with_the_same_numbers)
{
    allow(ALL, false);
    send_packets(4);
    now += rtts[FAST];
    acknowledge(FAST, 1, 2);
    allow(ALL & ~(1U << FAST), true);
    transmit();
    ck_assert(sent[FAST] == 4 && sent[SLOW] == 2);
    for (size_t i = 0; i < 2; i++) {
        const struct transmitted *first = &records[FAST][2 + i], *again = &records[SLOW][i];
        ck_assert(!first->is_repeat && again->is_repeat);
        ck_assert(again->number.id == first->number.id && again->number.distance == 1);
    }
}
END_TEST

START_TEST(a_path_that_is_left_in_peace_has_its_packets_repeated_only_if_no_ack_comes)
{
    bool acked = _i;
    allow(1 << FAST, false);
    send_packets(3);
    allow(1 << SLOW, false);
    advance(now + rtts[FAST]);
    ck_assert_uint_eq(sent[SLOW], 0);
    if (acked)
        acknowledge(FAST, 2, 3);
    advance(earlier(scheduler_deadline(scheduler), now + MINUTE));
    advance(now + PACING_DEBT_MAX);
    ck_assert(sent[FAST] == 3 && sent[SLOW] == (acked ? 0 : 3));
    ck_assert(scheduler_is_empty(scheduler) == acked && !scheduler->subflows->next);
}
END_TEST

START_TEST(without_a_path_packets_wait_and_set_no_timer)
{
    send_packets(2);
    ck_assert_uint_eq(scheduler_deadline(scheduler), NEVER);
    allow(1 << SLOW, true);
    advance(now + SECOND);
    ck_assert(sent[SLOW] == 2 && !records[SLOW][0].is_repeat);
}
END_TEST

START_TEST(ids_wrap_and_a_distance_leads_to_the_flows_previous_ordered_packet)
{
    static const struct {
        uint32_t flow;
        enum packet_order order;
        uint16_t distance;
    } steps[] = {{1, ORDER_ALWAYS, 0}, {2, ORDER_UNLESS_SPARSE, 0}, {1, ORDER_ALWAYS, 2},
                 {1, ORDER_NEVER, 0},  {2, ORDER_UNLESS_SPARSE, 0}, {1, ORDER_ALWAYS, 3}};
    allow(1 << FAST, false);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        enqueue(steps[i].flow, steps[i].order, 1);
        transmit();
        ck_assert_uint_eq(records[FAST][i].number.id, (FIRST_ID + i) % (1 << 20));
        ck_assert_uint_eq(records[FAST][i].number.distance, steps[i].distance);
    }
    enqueue(2, ORDER_UNLESS_SPARSE, 100);
    transmit();
    ck_assert_uint_eq(records[FAST][sent[FAST] - 1].number.distance, 1);
}
END_TEST

START_TEST(bulk_sctp_waits_for_its_order_only_in_a_bond)
{
    allow(_i == 0 ? 1 << FAST : ALL, false);
    fq_codel_flow(&scheduler->queue, 1)->sparse_until = now + SECOND; /* a bulk flow */
    enqueue(1, ORDER_IF_BONDED, 4);
    transmit();
    ck_assert_uint_ge(sent[FAST], 2);
    ck_assert_uint_eq(records[FAST][1].number.distance, _i == 0 ? 0 : 1);
}
END_TEST

START_TEST(a_peer_without_acks_gets_everything_at_once_and_nothing_is_kept)
{
    scheduler_free(scheduler);
    scheduler = scheduler_new(&pool, &drops, false, true, 0);
    allow(1 << FAST, false);
    send_packets(BEYOND_ANY_WINDOW);
    ck_assert(sent[FAST] == BEYOND_ANY_WINDOW && scheduler_is_empty(scheduler));
}
END_TEST

START_TEST(a_packet_that_never_arrives_is_given_up_and_counted)
{
    allow(1 << FAST, false);
    send_packets(1);
    while (!scheduler_is_empty(scheduler) && now < HOUR + 2 * PACKET_LIFETIME)
        advance(scheduler_deadline(scheduler));
    ck_assert(now > HOUR + PACKET_LIFETIME && scheduler_is_empty(scheduler));
    ck_assert_uint_eq(drops.count[DROP_GIVEN_UP], 1);
}
END_TEST

/* Acknowledges each record that is due, but for one in twenty. Returns how many ids were new. */
static size_t receive_due(size_t received[PATH_COUNT], bool *seen, uint64_t *seed)
{
    size_t fresh = 0;
    for (uint32_t path = 0; path < PATH_COUNT; path++) {
        for (size_t *i = &received[path];
             *i < sent[path] && records[path][*i].at + rtts[path] <= now; ++*i) {
            if (sample_draw(seed, 20) == 0)
                continue;
            uint32_t index = (records[path][*i].number.id - FIRST_ID) & PACKET_ID_MASK;
            fresh += !seen[index];
            seen[index] = true;
            acknowledge(path, *i, 1);
        }
    }
    return fresh;
}

START_TEST(with_loss_and_changing_paths_every_packet_arrives_unless_its_queue_has_dropped_it)
{
    enum { PACKETS = 1000 };
    static bool seen[PACKETS];
    uint64_t seed = (uint64_t)_i;
    size_t queued = 0, arrived = 0, received[PATH_COUNT] = {0};
    allow(ALL, false);
    while (queued < PACKETS || !scheduler_is_empty(scheduler)) {
        if (queued < PACKETS && sample_draw(&seed, 100) == 0)
            allow(1 + sample_draw(&seed, ALL), sample_draw(&seed, 2));
        if (queued < PACKETS && sample_draw(&seed, 20) == 0) {
            enqueue(sample_draw(&seed, 4), ORDER_ALWAYS, 20);
            queued += 20;
        }
        arrived += receive_due(received, seen, &seed);
        advance(now);
        quick_assert(scheduler_deadline(scheduler) > now && now < HOUR + MINUTE);
        now += MILLISECOND;
    }
    ck_assert_uint_eq(arrived + drops.count[DROP_CONGESTION], PACKETS);
    ck_assert_uint_eq(scheduler->next_id, FIRST_ID + arrived);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_sparse_flow_takes_the_two_quickest_paths);
    tcase_add_test(tests, a_path_that_stays_full_spills_over_and_one_that_lags_gets_only_copies);
    tcase_add_test(tests, an_overdue_packet_goes_on_another_path_which_is_used_until_the_ack_comes);
    tcase_add_test(tests,
                   what_a_failed_path_has_not_delivered_goes_on_another_with_the_same_numbers);
    tcase_add_loop_test(
        tests, a_path_that_is_left_in_peace_has_its_packets_repeated_only_if_no_ack_comes, 0, 2);
    tcase_add_test(tests, without_a_path_packets_wait_and_set_no_timer);
    tcase_add_test(tests, ids_wrap_and_a_distance_leads_to_the_flows_previous_ordered_packet);
    tcase_add_loop_test(tests, bulk_sctp_waits_for_its_order_only_in_a_bond, 0, 2);
    tcase_add_test(tests, a_peer_without_acks_gets_everything_at_once_and_nothing_is_kept);
    tcase_add_test(tests, a_packet_that_never_arrives_is_given_up_and_counted);
    tcase_add_loop_test(
        tests, with_loss_and_changing_paths_every_packet_arrives_unless_its_queue_has_dropped_it, 0,
        16);
}
