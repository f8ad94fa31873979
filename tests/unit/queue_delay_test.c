/* The queue on the way out, as measured with a receiver's clock that differs from ours. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/path/queue_delay.h"

#define DELAY (20 * MILLISECOND) /* each way, without a queue */

static struct queue_delay state;
static uint32_t offset;
static int64_t drift_ppm;

static usec_t measure(usec_t sent_at, usec_t queue_out, usec_t queue_back)
{
    usec_t at = sent_at + DELAY + queue_out;
    uint32_t arrival = (uint32_t)at + offset + (uint32_t)((int64_t)at * drift_ppm / 1000000);
    return queue_delay_sample(&state, sent_at, arrival, 2 * DELAY + queue_out + queue_back);
}

/* Three hours, in which both clocks wrap twice. */
START_TEST(the_queue_is_exact_whatever_the_offset_and_the_way_back)
{
    static const uint32_t offsets[] = {0, 12345678, INT32_MAX - 30000, UINT32_MAX - 30000};
    offset = offsets[_i];
    uint64_t seed = 1;
    ck_assert_uint_eq(measure(SECOND, 0, 0), 0);
    for (usec_t now = 2 * SECOND; now < 3 * HOUR; now += SECOND) {
        usec_t queue = sample_draw(&seed, 300 * MILLISECOND);
        quick_assert(measure(now, queue, sample_draw(&seed, 300 * MILLISECOND)) == queue);
    }
}
END_TEST

START_TEST(a_queue_that_was_there_at_first_shows_once_it_has_drained)
{
    ck_assert_uint_eq(measure(SECOND, 50 * MILLISECOND, 0), 0);
    ck_assert_uint_eq(measure(2 * SECOND, 0, 0), 0);
    ck_assert_uint_eq(measure(3 * SECOND, 50 * MILLISECOND, 0), 50 * MILLISECOND);
}
END_TEST

/* Both queues are empty once in 10 s. In all, the clocks drift apart by 2 s. */
START_TEST(drift_does_not_add_up)
{
    drift_ppm = _i == 0 ? 200 : -200;
    uint64_t seed = 1;
    for (usec_t now = 10 * SECOND; now < 3 * HOUR; now += SECOND) {
        size_t bound = now % (10 * SECOND) == 0 ? 1 : 100 * MILLISECOND;
        usec_t queue = sample_draw(&seed, bound);
        usec_t measured = measure(now, queue, sample_draw(&seed, bound));
        quick_assert(later(measured, queue) - earlier(measured, queue) <= 2 * MILLISECOND);
    }
}
END_TEST

START_TEST(a_false_arrival_time_shows_no_more_queue_than_the_round_trip_has)
{
    uint64_t seed = 1;
    measure(SECOND, 0, 0);
    for (size_t i = 0; i < 1000; i++) {
        offset = sample_draw(&seed, UINT32_MAX);
        quick_assert(measure(SECOND, i, 0) <= i);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_queue_is_exact_whatever_the_offset_and_the_way_back, 0, 4);
    tcase_add_test(tests, a_queue_that_was_there_at_first_shows_once_it_has_drained);
    tcase_add_loop_test(tests, drift_does_not_add_up, 0, 2);
    tcase_add_test(tests, a_false_arrival_time_shows_no_more_queue_than_the_round_trip_has);
}
