/* Replay detection. */
#include "dtlsvpn/dtls/replay.h"

#include "dtlsvpn/base/bytes.h"

enum { WORD_BITS = 64, WORD_COUNT = COUNT_OF(((struct replay_window *)0)->words) };

static size_t word_of(uint64_t sequence)
{
    return sequence / WORD_BITS % WORD_COUNT;
}

static uint64_t bit_of(uint64_t sequence)
{
    return UINT64_C(1) << sequence % WORD_BITS;
}

bool replay_window_accept(struct replay_window *window, uint64_t sequence)
{
    if (sequence >= window->end) {
        uint64_t first_new = howmany(window->end, WORD_BITS);
        uint64_t count = MIN(sequence / WORD_BITS + 1 - first_new, (uint64_t)WORD_COUNT);
        for (uint64_t i = 0; i < count; i++)
            window->words[(first_new + i) % WORD_COUNT] = 0;
        window->end = sequence + 1;
    } else if (window->end - sequence > REPLAY_WINDOW_SIZE ||
               window->words[word_of(sequence)] & bit_of(sequence)) {
        return false;
    }
    window->words[word_of(sequence)] |= bit_of(sequence);
    return true;
}

uint64_t replay_window_latest(const struct replay_window *window)
{
    uint64_t bits = 0;
    for (uint64_t i = 0; i < WORD_BITS && i < window->end; i++) {
        uint64_t sequence = window->end - 1 - i;
        if (window->words[word_of(sequence)] & bit_of(sequence))
            bits |= UINT64_C(1) << i;
    }
    return bits;
}

bool replay_list_accept(struct replay_list *list, uint64_t sequence)
{
    uint64_t end = sequence + 1;
    uint64_t *lowest = &list->ends[0];
    for (size_t i = 0; i < REPLAY_LIST_SIZE; i++) {
        if (list->ends[i] == end)
            return false;
        if (list->ends[i] < *lowest)
            lowest = &list->ends[i];
    }
    if (end < *lowest)
        return false;
    *lowest = end;
    return true;
}
