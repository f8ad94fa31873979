/* Keeps the numbers that a capture has shown in replay windows. */
#include "numbering.h"

#include "dtlsvpn/multipath/packet_number.h"

enum { PACKET_ID_COUNT = PACKET_ID_MASK + 1 };

/* Where several paths share one sequence, a slow path's records can lie below the window. A capture
 * that shows one of them twice does so within a moment. */
static bool add_straggler(struct record_numbers *numbers, uint64_t sequence)
{
    for (size_t i = 0; i < STRAGGLERS_MAX; i++)
        if (numbers->stragglers[i] == sequence + 1)
            return false;
    numbers->stragglers[numbers->straggler_count++ % STRAGGLERS_MAX] = sequence + 1;
    return true;
}

bool record_numbers_add(struct record_numbers *numbers, uint64_t sequence)
{
    bool fresh = sequence + REPLAY_WINDOW_SIZE < numbers->window.end
                     ? add_straggler(numbers, sequence)
                     : replay_window_accept(&numbers->window, sequence);
    if (numbers->count == 0 || sequence < numbers->lowest)
        numbers->lowest = sequence;
    numbers->count += fresh;
    return fresh;
}

uint64_t record_numbers_missing(const struct record_numbers *numbers)
{
    uint64_t range = numbers->window.end - numbers->lowest;
    return range - MIN(numbers->count, range);
}

/* The number nearest to the highest that ends in these bits. */
static uint64_t unwrap(const struct packet_history *history, uint32_t id)
{
    if (history->highest == 0)
        return (uint64_t)PACKET_ID_COUNT + id;
    uint64_t ahead = history->highest + ((id - history->highest) & PACKET_ID_MASK);
    return ahead - history->highest < PACKET_ID_COUNT / 2 ? ahead : ahead - PACKET_ID_COUNT;
}

bool packet_history_add(struct packet_history *history, uint32_t id)
{
    uint64_t number = unwrap(history, id);
    size_t count = COUNT_OF(history->windows);
    history->highest = MAX(history->highest, number);
    return replay_window_accept(&history->windows[number % count], number / count);
}

void packet_history_expect(struct packet_history *history, uint32_t next_id)
{
    if (unwrap(history, next_id) <= history->highest)
        *history = (struct packet_history){0};
}
