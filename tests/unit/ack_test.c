/* What acks say, against a table of the records that have arrived, and when they are due. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/path/ack.h"

static struct replay_window window;
static struct ack_tracker tracker;

static void arrive(uint64_t sequence, usec_t now)
{
    bool in_order = sequence == window.end;
    quick_assert(replay_window_accept(&window, sequence));
    ack_tracker_add(&tracker, sequence, in_order, now);
}

static struct ack write_ack(usec_t now)
{
    struct ack ack;
    ack_tracker_write(&tracker, &window, &ack, now);
    return ack;
}

START_TEST(runs_count_down_from_the_largest_and_say_nothing_beyond)
{
    struct ack ack = {.largest = 100, .run_count = 4, .runs = {2, 3, 1, 2, 9}};
    for (uint64_t sequence = 0; sequence < 200; sequence++)
        quick_assert(ack_covers(&ack, sequence) ==
                     (sequence == 100 || sequence == 99 || sequence == 95));
    ack.run_count = 0;
    ck_assert(!ack_covers(&ack, 100));
}
END_TEST

/* One record in `rarity` is lost, and as many carry no packet. */
START_TEST(an_ack_covers_nothing_that_is_missing_and_repeats_the_last_few)
{
    enum { RECORDS = 4000 };
    static bool arrived[RECORDS];
    uint64_t seed = (uint64_t)_i, base = _i % 2 == 0 ? 0 : UINT64_C(0xab) << 40;
    size_t rarity = (size_t[]){3, 10, 1000}[_i % 3];
    size_t ends[RECORDS] = {0}, acks = 0, end = 0;
    for (size_t i = 0; i < RECORDS; i++) {
        size_t fate = sample_draw(&seed, rarity);
        arrived[i] = fate != 0;
        if (fate == 1) {
            quick_assert(replay_window_accept(&window, base + i));
        } else if (fate > 1) {
            arrive(base + i, SECOND);
            end = i + 1;
        }
        if (tracker.waiting == 0 || (i + 1 - ends[acks] < 8 && sample_draw(&seed, 4) > 0))
            continue;
        struct ack ack = write_ack(SECOND);
        quick_assert(ack.largest == base + end - 1);
        size_t repeated_from = acks >= ACK_REPEATS ? ends[acks - ACK_REPEATS + 1] : 0;
        for (size_t j = 0; j < RECORDS; j++) {
            if (ack_covers(&ack, base + j))
                quick_assert(arrived[j]);
            else
                quick_assert(!arrived[j] || j < repeated_from || j >= end ||
                             ack.run_count == ACK_RUNS_MAX);
        }
        ends[++acks] = end;
    }
}
END_TEST

START_TEST(a_record_that_comes_very_late_is_still_acknowledged)
{
    for (uint64_t sequence = 1; sequence < 100; sequence += sequence % 10 == 0 ? 2 : 1) {
        arrive(sequence + 1, SECOND);
        write_ack(SECOND);
    }
    bool after_another = _i;
    if (after_another)
        arrive(window.end, SECOND);
    arrive(12, SECOND);
    struct ack ack = write_ack(SECOND);
    ck_assert(ack_covers(&ack, 12) && !ack_covers(&ack, 22));
}
END_TEST

START_TEST(too_many_gaps_leave_the_oldest_records_out)
{
    for (uint64_t sequence = 0; sequence <= 1000; sequence += 2)
        arrive(sequence, SECOND);
    struct ack ack = write_ack(SECOND);
    for (uint64_t sequence = 0; sequence <= 1000; sequence++)
        quick_assert(ack_covers(&ack, sequence) ==
                     (sequence % 2 == 0 && sequence > 1000 - ACK_RUNS_MAX));
}
END_TEST

START_TEST(an_ack_times_its_first_and_its_largest_record_on_a_clock_that_wraps)
{
    const usec_t wrap = (usec_t)5 << 32;
    arrive(3, wrap - 900);
    write_ack(wrap - 800);
    arrive(5, wrap - 10);
    arrive(9, wrap + 20);
    arrive(7, wrap + 30);
    struct ack ack = write_ack(wrap + 120);
    ck_assert(ack.largest == 9 && ack.largest_arrival == 20 && ack.held == 100);
    ck_assert(ack.first_distance == 4 && ack.first_arrival == UINT32_MAX - 9);
}
END_TEST

START_TEST(an_ack_is_delayed_unless_several_packets_or_a_gap_have_come)
{
    ck_assert_uint_eq(ack_tracker_due(&tracker, 0), NEVER);
    for (uint64_t i = 0; i < ACK_PACKETS - 1; i++) {
        arrive(i, SECOND + i);
        ck_assert_uint_eq(ack_tracker_due(&tracker, 0), SECOND + ACK_DELAY);
    }
    arrive(window.end, SECOND + 10);
    ck_assert_uint_le(ack_tracker_due(&tracker, 0), SECOND + 10);
    write_ack(SECOND + 10);
    ck_assert_uint_eq(ack_tracker_due(&tracker, 0), NEVER);
    arrive(window.end + 1, 2 * SECOND);
    ck_assert_uint_le(ack_tracker_due(&tracker, 0), 2 * SECOND);
    write_ack(2 * SECOND);
    arrive(window.end, 3 * SECOND);
    ck_assert_uint_eq(ack_tracker_due(&tracker, 0), 3 * SECOND + ACK_DELAY);
}
END_TEST

START_TEST(urgent_acks_are_spaced_by_the_round_trip_within_bounds)
{
    arrive(0, SECOND);
    write_ack(SECOND);
    arrive(2, SECOND + 1);
    ck_assert_uint_eq(ack_tracker_due(&tracker, 0), SECOND + ACK_INTERVAL_MIN);
    ck_assert_uint_eq(ack_tracker_due(&tracker, ACKS_PER_RTT * ACK_DELAY / 2),
                      SECOND + ACK_DELAY / 2);
    ck_assert_uint_eq(ack_tracker_due(&tracker, MINUTE), SECOND + 1 + ACK_DELAY);
}
END_TEST

START_TEST(the_ack_of_a_fast_stream_does_not_wait_for_the_round_trip)
{
    arrive(0, SECOND);
    write_ack(SECOND);
    for (size_t i = 0; i < ACK_PACKETS_MAX - 1; i++)
        arrive(window.end, SECOND + 1);
    ck_assert_uint_eq(ack_tracker_due(&tracker, MINUTE), SECOND + 1 + ACK_DELAY);
    arrive(window.end, SECOND + 2);
    ck_assert_uint_le(ack_tracker_due(&tracker, MINUTE), SECOND + 2);
    write_ack(SECOND + 2);
    arrive(window.end, SECOND + 3);
    ck_assert_uint_eq(ack_tracker_due(&tracker, MINUTE), SECOND + 3 + ACK_DELAY);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, runs_count_down_from_the_largest_and_say_nothing_beyond);
    tcase_add_loop_test(tests, an_ack_covers_nothing_that_is_missing_and_repeats_the_last_few, 0,
                        6);
    tcase_add_loop_test(tests, a_record_that_comes_very_late_is_still_acknowledged, 0, 2);
    tcase_add_test(tests, too_many_gaps_leave_the_oldest_records_out);
    tcase_add_test(tests, an_ack_times_its_first_and_its_largest_record_on_a_clock_that_wraps);
    tcase_add_test(tests, an_ack_is_delayed_unless_several_packets_or_a_gap_have_come);
    tcase_add_test(tests, urgent_acks_are_spaced_by_the_round_trip_within_bounds);
    tcase_add_test(tests, the_ack_of_a_fast_stream_does_not_wait_for_the_round_trip);
}
