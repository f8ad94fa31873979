/* The heap of deadlines, against a search of all of them. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/base/timer_heap.h"

START_TEST(the_earliest_timer_comes_first_whatever_is_added_moved_and_removed)
{
    uint64_t seed = 1;
    struct timer_heap timers = {0};
    struct heap_timer entries[100];
    bool added[COUNT_OF(entries)] = {false};
    for (int round = 0; round < 20000; round++) {
        size_t i = sample_draw(&seed, COUNT_OF(entries));
        usec_t due = 1 + sample_draw(&seed, 1000);
        if (!added[i])
            added[i] = timer_heap_add(&timers, &entries[i], &entries[i], due);
        else if (due % 2 == 0)
            timer_heap_move(&timers, &entries[i], due);
        else
            timer_heap_remove(&timers, &entries[i]), added[i] = false;

        usec_t first = NEVER;
        for (size_t j = 0; j < COUNT_OF(entries); j++)
            first = earlier(first, added[j] ? entries[j].due : NEVER);
        const struct heap_timer *found = timer_heap_due(&timers, first);
        ck_assert(timer_heap_deadline(&timers) == first && !timer_heap_due(&timers, first - 1) &&
                  (first == NEVER || found->due == first));
    }
    timer_heap_free(&timers);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_earliest_timer_comes_first_whatever_is_added_moved_and_removed);
}
