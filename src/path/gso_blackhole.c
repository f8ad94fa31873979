/* Counts GSO batches that later datagrams have overtaken, until an ack shows that one has
 * arrived. */
#include "dtlsvpn/path/gso_blackhole.h"

#include "dtlsvpn/base/timers.h"

enum { WORD_BITS = 64 };

static size_t word_of(uint64_t record_id)
{
    return record_id % GSO_BLACKHOLE_RECORDS / WORD_BITS;
}

static void remember(struct gso_blackhole *detector, uint64_t record_id)
{
    uint64_t first_new = howmany(detector->end, WORD_BITS);
    uint64_t count =
        MIN(record_id / WORD_BITS + 1 - first_new, (uint64_t)COUNT_OF(detector->words));
    for (uint64_t i = 0; i < count; i++)
        detector->words[word_of((first_new + i) * WORD_BITS)] = 0;
    detector->words[word_of(record_id)] |= UINT64_C(1) << record_id % WORD_BITS;
    detector->end = record_id + 1;
}

bool gso_blackhole_sent(struct gso_blackhole *detector, uint64_t record_id, const struct path *path,
                        const struct acks *acks, usec_t now)
{
    remember(detector, record_id);
    if (detector->sample_mtu != path->mtu.mtu)
        detector->samples = 0;
    if (detector->samples > 0) {
        bool overtaken =
            acks->confirmed_end > detector->sample_id || acks->alive_at > detector->sampled_at;
        if (!overtaken ||
            now < detector->sampled_at + GSO_SAMPLE_INTERVAL + 2 * rtt_timeout(&path->rtt))
            return false;
    }
    detector->sample_id = record_id;
    detector->sampled_at = now;
    detector->sample_mtu = path->mtu.mtu;
    return ++detector->samples >= GSO_SAMPLES_MAX;
}

static bool shows_a_batch(const struct gso_blackhole *detector, const struct ack *ack)
{
    /* With more in flight than the ring remembers, two adjacent records count as a batch. */
    if (ack->end + GSO_BLACKHOLE_RECORDS < detector->end + 2 * (uint64_t)WORD_BITS)
        return (ack->latest & ack->latest >> 1) != 0;
    for (uint64_t age = 0; age < WORD_BITS && age < ack->end; age++) {
        uint64_t record_id = ack->end - 1 - age;
        if (record_id < detector->end && ack->latest >> age & 1 &&
            detector->words[word_of(record_id)] >> record_id % WORD_BITS & 1)
            return true;
    }
    return false;
}

void gso_blackhole_ack(struct gso_blackhole *detector, const struct ack *ack)
{
    /* An ack without gaps may not cover any batch, but it shows that nothing is being lost. */
    if (detector->samples > 0 && (ack->latest == UINT64_MAX || shows_a_batch(detector, ack)))
        detector->samples = 0;
}
