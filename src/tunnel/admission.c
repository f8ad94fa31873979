/* Decides which handshake gets a slot, and which is evicted for it.
 *
 * An eviction wastes the work that went into a handshake, and after a restart no client would get
 * in if all evicted each other. So only a network or address that holds more than the newcomer's
 * loses a slot. */
#include "admission.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

/* Whoever holds so many times the newcomer's share can be evicted without being silent. */
enum { UNFAIR_SHARE_FACTOR = 8 };

struct admission_quota {
    struct prefix prefix;
    size_t count;
    UT_hash_handle hh;
};

/* What a newcomer's network and address hold already; NULL for nothing. */
struct usage {
    const struct admission_quota *network;
    const struct admission_quota *address;
    bool over_quota;
};

static struct prefix network_of(const struct ip_address *ip)
{
    return prefix_network(&(struct prefix){*ip, ip->version == 6 ? 48 : 24});
}

static struct prefix address_of(const struct ip_address *ip)
{
    return prefix_network(&(struct prefix){*ip, ip->version == 6 ? 64 : 32});
}

static struct admission_quota *find(const struct admission *admission, struct prefix prefix)
{
    struct admission_quota *quota;
    HASH_FIND(hh, admission->quotas, &prefix, sizeof prefix, quota);
    return quota;
}

static size_t count_of(const struct admission_quota *quota)
{
    return quota ? quota->count : 0;
}

/* Jobs run in turn, so each job of one network delays all others. */
static bool may_add_job(const struct admission *admission, const struct usage *usage)
{
    size_t most = usage->address ? HALF_OPEN_PER_NETWORK_MAX : JOBS_PER_NETWORK_MAX;
    if (count_of(usage->network) < most)
        return true;
    size_t jobs = 0;
    for (const struct admission_slot *each = admission->taken; each; each = each->next)
        jobs += each->network == usage->network && layered_handshake_is_working(each->pending);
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
    bool neighbour = slot->network == usage->network;
    if (usage->over_quota && !neighbour)
        return false;
    if (slot->address == usage->address)
        return usage->over_quota && is_silent(slot, now);
    size_t held = count_of(neighbour ? slot->address : slot->network);
    size_t wanted = count_of(neighbour ? usage->address : usage->network) + 1;
    return held >= UNFAIR_SHARE_FACTOR * wanted || (held > wanted && is_silent(slot, now));
}

static bool holds_more(const struct admission_slot *a, const struct admission_slot *b)
{
    if (a->network->count != b->network->count)
        return a->network->count > b->network->count;
    return a->address->count > b->address->count;
}

/* Of equals, the oldest. */
static struct admission_slot *choose_evicted(const struct admission *admission,
                                             const struct usage *usage, usec_t now)
{
    struct admission_slot *evicted = NULL;
    for (struct admission_slot *each = admission->taken; each; each = each->next)
        if ((!evicted || holds_more(each, evicted)) && may_evict(each, usage, now))
            evicted = each;
    return evicted;
}

bool admission_find(const struct admission *admission, const struct ip_address *ip,
                    struct admission_slot **evicted, usec_t now)
{
    struct usage usage = {find(admission, network_of(ip)), find(admission, address_of(ip)), false};
    size_t quota = HALF_OPEN_PER_NETWORK_MAX + (usage.address ? 0 : FIRST_HALF_OPEN_MAX);
    usage.over_quota = count_of(usage.network) >= quota;
    if (*evicted && layered_handshake_is_working((*evicted)->pending))
        return false;
    if (!*evicted && (usage.over_quota || admission->count >= HALF_OPEN_MAX)) {
        *evicted = choose_evicted(admission, &usage, now);
        if (!*evicted)
            return false;
    }
    return may_add_job(admission, &usage);
}

static struct admission_quota *acquire(struct admission *admission, struct prefix prefix)
{
    struct admission_quota *quota = find(admission, prefix);
    if (!quota) {
        quota = calloc(1, sizeof *quota);
        if (!quota)
            return NULL;
        quota->prefix = prefix;
        HASH_ADD(hh, admission->quotas, prefix, sizeof prefix, quota);
    }
    if (!quota->hh.tbl) {
        free(quota);
        return NULL;
    }
    quota->count++;
    return quota;
}

static void release(struct admission *admission, struct admission_quota *quota)
{
    if (!quota || --quota->count > 0)
        return;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table, so there is one */
    HASH_DEL(admission->quotas, quota);
    free(quota);
}

bool admission_take(struct admission *admission, struct admission_slot *slot,
                    struct layered_handshake *pending)
{
    const struct ip_address *ip = &pending->flow.remote.ip;
    *slot =
        (struct admission_slot){.pending = pending, .network = acquire(admission, network_of(ip))};
    slot->address = slot->network ? acquire(admission, address_of(ip)) : NULL;
    if (!slot->address) {
        release(admission, slot->network);
        return false;
    }
    DL_APPEND(admission->taken, slot);
    admission->count++;
    return true;
}

void admission_leave(struct admission *admission, struct admission_slot *slot)
{
    assert(admission->count > 0);
    DL_DELETE(admission->taken, slot);
    admission->count--;
    release(admission, slot->address);
    release(admission, slot->network);
}
