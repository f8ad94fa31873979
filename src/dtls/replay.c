/* Replay detection. */
#include "dtlsvpn/dtls/replay.h"

#include "dtlsvpn/base/bytes.h"

enum { WORD_BITS = 64, WORD_COUNT = COUNT_OF(((struct replay_window *)0)->words) };

static size_t word_of(uint64_t sequence)
{
    return (size_t)(sequence / WORD_BITS % WORD_COUNT);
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

void replay_window_forget(struct replay_window *window, uint64_t sequence)
{
    window->words[word_of(sequence)] &= ~bit_of(sequence);
}

size_t replay_window_run(const struct replay_window *window, uint64_t end, bool seen)
{
    uint64_t edge = window->end - MIN(window->end, (uint64_t)REPLAY_WINDOW_SIZE);
    uint64_t start = end;
    while (start > edge) {
        /* The bits from `start - 1` down move to the top, and those that end the run are set. */
        uint64_t word = window->words[word_of(start - 1)];
        unsigned count = (unsigned)((start - 1) % WORD_BITS) + 1;
        uint64_t others = (seen ? ~word : word) << (WORD_BITS - count);
        start -= others ? (unsigned)__builtin_clzll(others) : count;
        if (others)
            break;
    }
    return end > edge ? (size_t)(end - MAX(start, edge)) : 0;
}
