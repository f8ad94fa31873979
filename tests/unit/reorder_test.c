/* When packets are delivered, against a model that knows every arrival beforehand. A packet's
 * content is its index. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/reorder.h"

enum { BUDGET = 16 << 20, PACKETS_MAX = 1 << 16 };

#define WAIT (100 * MILLISECOND)

static struct buffer_pool pool = {.budget = {BUDGET}};
static struct reorder reorder;
static usec_t now = SECOND;

static struct delivery {
    usec_t at;
    size_t position; /* from 1 */
} deliveries[PACKETS_MAX];
static size_t delivered;

static void set_up(void)
{
    reorder_init(&reorder, &pool, 0);
}

static void tear_down(void)
{
    reorder_clear(&reorder);
    ck_assert(pool.budget.left == BUDGET && pool.used == 0 && pool.cached == 0);
}

static void deliver(uint32_t index)
{
    quick_assert(deliveries[index].at == 0);
    deliveries[index] = (struct delivery){now, ++delivered};
}

static void deliver_released(void)
{
    for (const struct held_packet *each = reorder.released; each; each = each->next) {
        uint32_t index;
        memcpy(&index, each->data, sizeof index);
        quick_assert(each->size == sizeof index && each->ecn == index % 4);
        deliver(index);
    }
    reorder_free_released(&reorder);
}

static enum reorder_verdict add(uint32_t index, uint32_t id, uint16_t distance)
{
    enum reorder_verdict verdict =
        reorder_add(&reorder, (struct packet_number){id & PACKET_ID_MASK, distance},
                    (struct bytes){(const uint8_t *)&index, sizeof index}, index % 4, WAIT, now);
    if (verdict == REORDER_DELIVER)
        deliver(index);
    deliver_released();
    return verdict;
}

static usec_t advance(usec_t to)
{
    now = to;
    usec_t deadline = reorder_advance(&reorder, now);
    deliver_released();
    quick_assert(deadline > now);
    return deadline;
}

struct sent_packet {
    uint16_t distance;
    usec_t arrivals[2]; /* in order; NEVER for a copy that is lost */
};

enum { SENT = 1500 };

static void plan(struct sent_packet *packets, uint64_t seed)
{
    size_t flows = 1 + sample_draw(&seed, 8);
    size_t jitter = (size_t[]){3, 50, 150, 2000}[sample_draw(&seed, 4)];
    size_t last[8] = {0}; /* one past each flow's latest packet */
    for (size_t i = 0; i < SENT; i++) {
        size_t flow = sample_draw(&seed, flows);
        usec_t first = now + (i / 4 + sample_draw(&seed, jitter)) * MILLISECOND;
        usec_t second = first + sample_draw(&seed, jitter) * MILLISECOND;
        size_t fate = sample_draw(&seed, 20);
        packets[i] =
            (struct sent_packet){last[flow] > 0 && flow != 1 ? (uint16_t)(i + 1 - last[flow]) : 0,
                                 {fate == 0 ? NEVER : first, fate > 15 ? second : NEVER}};
        last[flow] = i + 1;
    }
}

/* A packet's time depends on its predecessor alone, so no other flow's hole can have delayed it. */
static void expect_as_modelled(const struct sent_packet *packets, size_t i)
{
    size_t before = i - packets[i].distance;
    usec_t arrival = packets[i].arrivals[0];
    if (arrival == NEVER || before == i) {
        quick_assert(deliveries[i].at == (arrival == NEVER ? 0 : arrival));
    } else if (packets[before].arrivals[0] >= arrival + WAIT) {
        quick_assert(deliveries[i].at == arrival + WAIT);
    } else {
        quick_assert(deliveries[i].at == later(arrival, deliveries[before].at));
        quick_assert(deliveries[i].position > deliveries[before].position);
    }
}

START_TEST(each_packet_comes_once_right_after_its_predecessor_or_at_its_deadline)
{
    static struct sent_packet packets[SENT];
    uint32_t first_id = _i % 2 == 0 ? 0 : PACKET_ID_MASK - SENT / 2;
    reorder_init(&reorder, &pool, first_id);
    plan(packets, (uint64_t)_i);
    for (usec_t next = now; next != NEVER;) {
        advance(next);
        next = NEVER;
        for (uint32_t i = SENT; i-- > 0;) {
            for (size_t copy = 0; copy < 2; copy++) {
                usec_t at = packets[i].arrivals[copy];
                if (at == now)
                    quick_assert((add(i, first_id + i, packets[i].distance) == REORDER_DUPLICATE) ==
                                 (copy > 0));
                next = at > now ? earlier(next, at) : next;
            }
        }
        next = earlier(next, advance(now));
    }
    for (size_t i = 0; i < SENT; i++)
        expect_as_modelled(packets, i);
    ck_assert_uint_eq(pool.used, 0);
}
END_TEST

/* Nor can any choice of distances lose a packet or hold it for ever. */
START_TEST(ids_that_jump_and_wrap_are_refused_just_if_seen_or_too_old)
{
    enum { IDS = 1 << 23 };
    static bool seen[IDS];
    uint64_t seed = (uint64_t)_i;
    uint32_t end = 0, accepted = 0;
    while (end < IDS - PACKET_ID_MASK && accepted < PACKETS_MAX) {
        size_t reach = (size_t[]){
            3, 3, 100, 100, 100, 3000, 3000, 2 * (size_t)DUPLICATE_WINDOW}[sample_draw(&seed, 8)];
        uint32_t step = sample_draw(&seed, 500) == 0 ? DUPLICATE_WINDOW + sample_draw(&seed, 3) - 1
                                                     : sample_draw(&seed, reach);
        uint32_t id = sample_draw(&seed, 40) == 0 ? end + step : end - MIN(step, end);
        bool is_new = !seen[id] && id + DUPLICATE_WINDOW >= end;
        uint16_t distance = (uint16_t)sample_draw(&seed, MIN(reach, (size_t)PACKET_DISTANCE_MAX));
        quick_assert((add(accepted, id, distance) != REORDER_DUPLICATE) == is_new);
        accepted += is_new;
        seen[id] = true;
        end = MAX(end, id + 1);
        advance(now + sample_draw(&seed, 100));
    }
    advance(now + WAIT);
    ck_assert_uint_eq(delivered, accepted);
}
END_TEST

START_TEST(packets_in_order_need_no_memory_and_no_timer)
{
    for (uint32_t i = 0; i < 100; i++)
        quick_assert(add(i, i, 1) == REORDER_DELIVER);
    ck_assert(pool.used == 0 && advance(now) == NEVER);
    ck_assert_int_eq(add(99, 99, 1), REORDER_DUPLICATE);
}
END_TEST

START_TEST(a_packet_that_was_given_up_on_is_delivered_as_long_as_its_sender_keeps_it)
{
    ck_assert_int_eq(add(1, 1, 1), REORDER_HELD);
    advance(SECOND + PACKET_LIFETIME - 1);
    ck_assert_int_eq(add(0, 0, 0), REORDER_DELIVER);
    advance(advance(now));
    ck_assert(delivered == 2 && pool.used == 0);
    ck_assert_int_eq(add(0, 0, 0), REORDER_DUPLICATE);
}
END_TEST

START_TEST(with_little_memory_packets_do_not_wait_and_none_is_doubled)
{
    size_t withheld = BUDGET - (size_t)_i * 12000;
    pool.budget.left -= withheld;
    for (uint32_t i = 1; i < 1000; i++) {
        quick_assert(add(i, i, 1) != REORDER_DUPLICATE);
        quick_assert(add(i, i, 1) == REORDER_DUPLICATE);
    }
    ck_assert_uint_gt(delivered, 900);
    advance(now + WAIT);
    ck_assert_uint_eq(delivered, 999);
    pool.budget.left += withheld;
}
END_TEST

START_TEST(waiting_packets_are_released_when_others_have_taken_the_memory)
{
    for (uint32_t i = 1; i <= 1000; i++)
        quick_assert(add(i, i, 1) == REORDER_HELD);
    size_t taken = pool.budget.left - pool.used / 2;
    pool.budget.left -= taken;
    advance(now);
    ck_assert_uint_eq(delivered, 1000);
    pool.budget.left += taken;
}
END_TEST

/* Or a peer could make the table as long as it likes, and each search with it. */
START_TEST(nothing_waits_for_an_id_that_has_left_the_window)
{
    const uint32_t stride = 1000;
    for (uint32_t i = 1; i < 5000; i++) {
        quick_assert(add(i, i * stride, 1) == REORDER_HELD);
        advance(now);
        quick_assert(i - delivered <= DUPLICATE_WINDOW / stride + 1);
    }
}
END_TEST

START_TEST(clearing_counts_the_packets_that_wait)
{
    add(1, 1, 1);
    add(2, 2, 1);
    add(5, 5, 2);
    ck_assert_uint_eq(reorder_clear(&reorder), 3);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(
        tests, each_packet_comes_once_right_after_its_predecessor_or_at_its_deadline, 0, 16);
    tcase_add_loop_test(tests, ids_that_jump_and_wrap_are_refused_just_if_seen_or_too_old, 0, 4);
    tcase_add_test(tests, packets_in_order_need_no_memory_and_no_timer);
    tcase_add_test(tests,
                   a_packet_that_was_given_up_on_is_delivered_as_long_as_its_sender_keeps_it);
    tcase_add_loop_test(tests, with_little_memory_packets_do_not_wait_and_none_is_doubled, 0, 4);
    tcase_add_test(tests, waiting_packets_are_released_when_others_have_taken_the_memory);
    tcase_add_test(tests, nothing_waits_for_an_id_that_has_left_the_window);
    tcase_add_test(tests, clearing_counts_the_packets_that_wait);
}
