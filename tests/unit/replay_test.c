/* The replay window, against a table of all numbers. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/dtls/replay.h"

enum { NUMBERS = 1 << 22 };
static bool seen[NUMBERS];

static void expect_run(const struct replay_window *window, uint64_t end, bool wanted)
{
    uint64_t start = end;
    while (start > 0 && start + REPLAY_WINDOW_SIZE > window->end && seen[start - 1] == wanted)
        start--;
    if (replay_window_run(window, end, wanted) != end - start)
        ck_abort_msg("wrong run below %ju with the end at %ju", (uintmax_t)end,
                     (uintmax_t)window->end);
}

START_TEST(the_window_agrees_with_a_table_of_all_numbers)
{
    uint64_t seed = (uint64_t)_i;
    struct replay_window window = {0};
    for (uint64_t end = 0; end < NUMBERS - 4 * REPLAY_WINDOW_SIZE;) {
        size_t reach =
            (size_t[]){3, 3, 3, 100, 100, 2 * (size_t)REPLAY_WINDOW_SIZE}[sample_draw(&seed, 6)];
        uint64_t step = sample_draw(&seed, reach);
        uint64_t number = sample_draw(&seed, 8) == 0 ? end + step : end - MIN(step, end);
        bool expected = !seen[number] && number + REPLAY_WINDOW_SIZE >= end;
        if (replay_window_accept(&window, number) != expected)
            ck_abort_msg("wrong about %ju with the end at %ju", (uintmax_t)number, (uintmax_t)end);
        seen[number] |= expected;
        end = MAX(end, number + 1);

        step = sample_draw(&seed, reach);
        expect_run(&window, end - MIN(step, end), true);
        expect_run(&window, end - MIN(step, end), false);
    }
}
END_TEST

START_TEST(the_window_ends_exactly_at_its_size)
{
    struct replay_window window = {0};
    uint64_t highest = 100000 + (uint64_t)_i;
    ck_assert(replay_window_accept(&window, highest));
    ck_assert(!replay_window_accept(&window, highest - REPLAY_WINDOW_SIZE));
    ck_assert(replay_window_accept(&window, highest - REPLAY_WINDOW_SIZE + 1));
}
END_TEST

START_TEST(a_run_without_a_gap_stops_at_the_edge)
{
    struct replay_window window = {0};
    for (uint64_t end = 1; end < 3 * (uint64_t)REPLAY_WINDOW_SIZE; end++) {
        quick_assert(replay_window_accept(&window, end - 1));
        quick_assert(replay_window_run(&window, end, true) ==
                     MIN(end, (uint64_t)REPLAY_WINDOW_SIZE));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_window_agrees_with_a_table_of_all_numbers, 0, 4);
    tcase_add_loop_test(tests, the_window_ends_exactly_at_its_size, 30, 34);
    tcase_add_test(tests, a_run_without_a_gap_stops_at_the_edge);
}
