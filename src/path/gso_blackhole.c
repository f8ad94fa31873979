/* Counts trains that later datagrams have overtaken, until a report shows that one has arrived. */
#include "dtlsvpn/path/train_watch.h"

/* Together they outlast the search's check for a black hole, which looks the same at first. */
#define STRIKE_SPACING (200 * MILLISECOND)
enum { STRIKES_MAX = 6, WORD_BITS = 64 };

static size_t word_of(uint64_t mark)
{
    return mark % TRAIN_WATCH_MARKS / WORD_BITS;
}

static void remember(struct train_watch *watch, uint64_t mark)
{
    uint64_t first_new = howmany(watch->end, WORD_BITS);
    uint64_t count = MIN(mark / WORD_BITS + 1 - first_new, (uint64_t)COUNT_OF(watch->words));
    for (uint64_t i = 0; i < count; i++)
        watch->words[word_of((first_new + i) * WORD_BITS)] = 0;
    watch->words[word_of(mark)] |= UINT64_C(1) << mark % WORD_BITS;
    watch->end = mark + 1;
}

bool train_watch_sent(struct train_watch *watch, uint64_t mark, const struct path *path,
                      const struct delivery *delivery, usec_t now)
{
    remember(watch, mark);
    if (watch->struck_mtu != path->mtu.mtu)
        watch->strikes = 0;
    if (watch->strikes > 0) {
        bool overtaken = delivery->confirmed_end > watch->struck_mark ||
                         delivery->explained_up_to > watch->struck_at;
        if (!overtaken || now < watch->struck_at + STRIKE_SPACING + 2 * rtt_timeout(&path->rtt))
            return false;
    }
    watch->struck_mark = mark;
    watch->struck_at = now;
    watch->struck_mtu = path->mtu.mtu;
    return ++watch->strikes >= STRIKES_MAX;
}

static bool shows_a_train(const struct train_watch *watch, const struct report *report)
{
    /* With too much under way to remember, neighbours that arrive together are proof enough. */
    if (report->end + TRAIN_WATCH_MARKS < watch->end + 2 * (uint64_t)WORD_BITS)
        return (report->latest & report->latest >> 1) != 0;
    for (uint64_t age = 0; age < WORD_BITS && age < report->end; age++) {
        uint64_t mark = report->end - 1 - age;
        if (mark < watch->end && report->latest >> age & 1 &&
            watch->words[word_of(mark)] >> mark % WORD_BITS & 1)
            return true;
    }
    return false;
}

void train_watch_report(struct train_watch *watch, const struct report *report)
{
    /* A report without gaps may have missed the trains, but shows that nothing is amiss. */
    if (watch->strikes > 0 && (report->latest == UINT64_MAX || shows_a_train(watch, report)))
        watch->strikes = 0;
}
