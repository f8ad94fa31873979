/* The replay checks, against the plainest model of each. */
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/dtls/replay.h"

enum { NUMBERS = 1 << 22 };
static bool seen[NUMBERS];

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

        uint64_t latest = 0;
        for (uint64_t i = 0; i < 64 && i < end; i++)
            latest |= (uint64_t)seen[end - 1 - i] << i;
        if (replay_window_latest(&window) != latest)
            ck_abort_msg("wrong latest bits with the end at %ju", (uintmax_t)end);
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

START_TEST(the_list_refuses_only_repeats_and_what_many_have_overtaken)
{
    uint64_t seed = 1;
    struct replay_list list = {0};
    for (size_t round = 0; round < 5000; round++) {
        size_t number = round + sample_draw(&seed, 150);
        size_t higher = 0;
        for (size_t i = number + 1; i < round + 150; i++)
            higher += seen[i];
        bool expected = !seen[number] && higher < REPLAY_LIST_SIZE;
        ck_assert(replay_list_accept(&list, (uint64_t)number * 100000) == expected);
        seen[number] |= expected;
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_window_agrees_with_a_table_of_all_numbers, 0, 4);
    tcase_add_loop_test(tests, the_window_ends_exactly_at_its_size, 30, 34);
    tcase_add_test(tests, the_list_refuses_only_repeats_and_what_many_have_overtaken);
}
