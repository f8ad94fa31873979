/* Counts GSO batches that later datagrams have overtaken, until a report shows that one has
 * arrived. */
#include "dtlsvpn/path/gso_blackhole.h"

#include "dtlsvpn/base/timers.h"

enum { WORD_BITS = 64 };

static size_t word_of(uint64_t mark)
{
    return mark % GSO_BLACKHOLE_MARKS / WORD_BITS;
}

static void remember(struct gso_blackhole *watch, uint64_t mark)
{
    uint64_t first_new = howmany(watch->end, WORD_BITS);
    uint64_t count = MIN(mark / WORD_BITS + 1 - first_new, (uint64_t)COUNT_OF(watch->words));
    for (uint64_t i = 0; i < count; i++)
        watch->words[word_of((first_new + i) * WORD_BITS)] = 0;
    watch->words[word_of(mark)] |= UINT64_C(1) << mark % WORD_BITS;
    watch->end = mark + 1;
}

bool gso_blackhole_sent(struct gso_blackhole *watch, uint64_t mark, const struct path *path,
                        const struct acks *acks, usec_t now)
{
    remember(watch, mark);
    if (watch->struck_mtu != path->mtu.mtu)
        watch->strikes = 0;
    if (watch->strikes > 0) {
        bool overtaken =
            acks->confirmed_end > watch->struck_mark || acks->explained_up_to > watch->struck_at;
        if (!overtaken ||
            now < watch->struck_at + GSO_SAMPLE_INTERVAL + 2 * rtt_timeout(&path->rtt))
            return false;
    }
    watch->struck_mark = mark;
    watch->struck_at = now;
    watch->struck_mtu = path->mtu.mtu;
    return ++watch->strikes >= GSO_SAMPLES_MAX;
}

static bool shows_a_batch(const struct gso_blackhole *watch, const struct report *report)
{
    /* With too much under way to remember, neighbours that arrive together are proof enough. */
    if (report->end + GSO_BLACKHOLE_MARKS < watch->end + 2 * (uint64_t)WORD_BITS)
        return (report->latest & report->latest >> 1) != 0;
    for (uint64_t age = 0; age < WORD_BITS && age < report->end; age++) {
        uint64_t mark = report->end - 1 - age;
        if (mark < watch->end && report->latest >> age & 1 &&
            watch->words[word_of(mark)] >> mark % WORD_BITS & 1)
            return true;
    }
    return false;
}

void gso_blackhole_report(struct gso_blackhole *watch, const struct report *report)
{
    /* A report without gaps may have missed the GSO batches, but shows that nothing is amiss. */
    if (watch->strikes > 0 && (report->latest == UINT64_MAX || shows_a_batch(watch, report)))
        watch->strikes = 0;
}
