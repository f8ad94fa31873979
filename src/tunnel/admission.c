/* Decides which handshake gets a slot, and which is evicted for it.
 *
 * An eviction wastes the work that went into a handshake, and after a restart no client would get
 * in if all evicted each other. So only a network or address that holds more than the newcomer's
 * loses a slot. */
#include "admission.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <utlist.h>

/* Whoever holds so many times the newcomer's share can be evicted without being silent. */
enum { UNFAIR_SHARE_FACTOR = 8 };

/* What a newcomer's network and address hold already. */
struct usage {
    struct source source;
    bool over_quota;
};

/* Jobs run in turn, so each job of one network delays all others. */
static bool may_add_job(const struct admission *admission, const struct usage *usage)
{
    size_t most = usage->source.address ? HALF_OPEN_PER_NETWORK_MAX : JOBS_PER_NETWORK_MAX;
    if (share_count(usage->source.network) < most)
        return true;
    size_t jobs = 0;
    for (const struct admission_slot *each = admission->taken; each; each = each->next)
        jobs += each->source.network == usage->source.network &&
                layered_handshake_is_working(each->pending);
    return jobs < most;
}

/* A submitted job cannot be cancelled, so its handshake never counts as silent: otherwise one
 * address could queue any number of jobs. It can still be evicted for an unfair share, since each
 * such eviction evens the shares out. */
static bool is_silent(const struct admission_slot *slot, usec_t now)
{
    return now - slot->pending->flight_at >= HALF_OPEN_EVICTABLE_AFTER &&
           !layered_handshake_is_working(slot->pending);
}

static bool may_evict(const struct admission_slot *slot, const struct usage *usage, usec_t now)
{
    bool neighbour = slot->source.network == usage->source.network;
    if (usage->over_quota && !neighbour)
        return false;
    if (slot->source.address == usage->source.address)
        return usage->over_quota && is_silent(slot, now);
    size_t held = share_count(neighbour ? slot->source.address : slot->source.network);
    size_t wanted = share_count(neighbour ? usage->source.address : usage->source.network) + 1;
    return held >= UNFAIR_SHARE_FACTOR * wanted || (held > wanted && is_silent(slot, now));
}

/* Of equals, the oldest. */
static struct admission_slot *choose_evicted(const struct admission *admission,
                                             const struct usage *usage, usec_t now)
{
    struct admission_slot *evicted = NULL;
    for (struct admission_slot *each = admission->taken; each; each = each->next)
        if ((!evicted || source_holds_more(&each->source, &evicted->source)) &&
            may_evict(each, usage, now))
            evicted = each;
    return evicted;
}

bool admission_find(const struct admission *admission, const struct ip_address *ip,
                    struct admission_slot **evicted, usec_t now)
{
    struct usage usage = {source_tally_find(&admission->sources, ip), false};
    size_t quota = HALF_OPEN_PER_NETWORK_MAX + (usage.source.address ? 0 : FIRST_HALF_OPEN_MAX);
    usage.over_quota = share_count(usage.source.network) >= quota;
    if (*evicted && layered_handshake_is_working((*evicted)->pending))
        return false;
    if (!*evicted && (usage.over_quota || admission->count >= HALF_OPEN_MAX)) {
        *evicted = choose_evicted(admission, &usage, now);
        if (!*evicted)
            return false;
    }
    return may_add_job(admission, &usage);
}

bool admission_take(struct admission *admission, struct admission_slot *slot,
                    struct layered_handshake *pending)
{
    *slot = (struct admission_slot){.pending = pending};
    if (!source_tally_add(&admission->sources, &pending->flow.remote.ip, &slot->source))
        return false;
    DL_APPEND(admission->taken, slot);
    admission->count++;
    return true;
}

void admission_leave(struct admission *admission, struct admission_slot *slot)
{
    assert(admission->count > 0);
    DL_DELETE(admission->taken, slot);
    admission->count--;
    source_tally_remove(&admission->sources, &slot->source);
}
