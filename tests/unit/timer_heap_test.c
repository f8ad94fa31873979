/* The heap of deadlines, against a search of all of them. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/timer_heap.h"

START_TEST(the_earliest_alarm_comes_first_whatever_is_added_moved_and_removed)
{
    uint64_t seed = 1;
    struct timer_heap schedule = {0};
    struct heap_timer alarms[100];
    bool added[COUNT_OF(alarms)] = {false};
    for (int round = 0; round < 20000; round++) {
        size_t i = sample_draw(&seed, COUNT_OF(alarms));
        usec_t due = 1 + sample_draw(&seed, 1000);
        if (!added[i])
            added[i] = timer_heap_add(&schedule, &alarms[i], &alarms[i], due);
        else if (due % 2 == 0)
            timer_heap_move(&schedule, &alarms[i], due);
        else
            timer_heap_remove(&schedule, &alarms[i]), added[i] = false;

        usec_t first = NEVER;
        for (size_t j = 0; j < COUNT_OF(alarms); j++)
            first = earlier(first, added[j] ? alarms[j].due : NEVER);
        const struct heap_timer *found = timer_heap_due(&schedule, first);
        ck_assert(timer_heap_deadline(&schedule) == first &&
                  !timer_heap_due(&schedule, first - 1) && (first == NEVER || found->due == first));
    }
    timer_heap_free(&schedule);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_earliest_alarm_comes_first_whatever_is_added_moved_and_removed);
}
