/* Decides who gets a place, and who loses one for it.
 *
 * To end a handshake wastes the work that went into it, and an honest crowd would never get in if
 * its members displaced each other. So only those lose who hold more than the newcomer. */
#include "admission.h"

#include "dtlsvpn/base/timers.h"

#include <stdlib.h>
#include <utlist.h>

/* Who holds so many times what the newcomer would loses a place without being silent. */
enum { GREED_FACTOR = 8 };

struct admission_quota {
    struct prefix prefix;
    size_t count;
    UT_hash_handle hh;
};

/* What a newcomer's network and address hold already; NULL for nothing. */
struct claim {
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

/* Jobs run in turn, so each of a network's delays everybody. */
static bool may_add_job(const struct admission *admission, const struct claim *claim)
{
    size_t most = claim->address ? HALF_OPEN_PER_NETWORK_MAX : JOBS_PER_NETWORK_MAX;
    if (count_of(claim->network) < most)
        return true;
    size_t jobs = 0;
    for (const struct admission_slot *each = admission->taken; each; each = each->next)
        jobs += each->network == claim->network && layered_handshake_is_working(each->pending);
    return jobs < most;
}

/* A job that is out cannot be recalled, so if silence gave its place away, one address could queue
 * any number of them. Greed can: each such loss evens the shares out, which soon ends. */
static bool is_silent(const struct admission_slot *slot, usec_t now)
{
    return now - slot->pending->flight_at >= HALF_OPEN_EVICTABLE_AFTER &&
           !layered_handshake_is_working(slot->pending);
}

static bool must_yield(const struct admission_slot *slot, const struct claim *claim, usec_t now)
{
    bool neighbour = slot->network == claim->network;
    if (claim->over_quota && !neighbour)
        return false;
    if (slot->address == claim->address)
        return claim->over_quota && is_silent(slot, now);
    size_t held = count_of(neighbour ? slot->address : slot->network);
    size_t wanted = count_of(neighbour ? claim->address : claim->network) + 1;
    return held >= GREED_FACTOR * wanted || (held > wanted && is_silent(slot, now));
}

static bool holds_more(const struct admission_slot *a, const struct admission_slot *b)
{
    if (a->network->count != b->network->count)
        return a->network->count > b->network->count;
    return a->address->count > b->address->count;
}

/* Of equals, the oldest. */
static struct admission_slot *choose_evicted(const struct admission *admission,
                                             const struct claim *claim, usec_t now)
{
    struct admission_slot *evicted = NULL;
    for (struct admission_slot *each = admission->taken; each; each = each->next)
        if ((!evicted || holds_more(each, evicted)) && must_yield(each, claim, now))
            evicted = each;
    return evicted;
}

bool admission_find(const struct admission *admission, const struct ip_address *ip,
                    struct admission_slot **evicted, usec_t now)
{
    struct claim claim = {find(admission, network_of(ip)), find(admission, address_of(ip)), false};
    size_t quota = HALF_OPEN_PER_NETWORK_MAX + (claim.address ? 0 : FIRST_HALF_OPEN_MAX);
    claim.over_quota = count_of(claim.network) >= quota;
    if (*evicted && layered_handshake_is_working((*evicted)->pending))
        return false;
    if (!*evicted && (claim.over_quota || admission->count >= HALF_OPEN_MAX)) {
        *evicted = choose_evicted(admission, &claim, now);
        if (!*evicted)
            return false;
    }
    return may_add_job(admission, &claim);
}

static struct admission_quota *hold(struct admission *admission, struct prefix prefix)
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
    *slot = (struct admission_slot){.pending = pending, .network = hold(admission, network_of(ip))};
    slot->address = slot->network ? hold(admission, address_of(ip)) : NULL;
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
    DL_DELETE(admission->taken, slot);
    admission->count--;
    release(admission, slot->address);
    release(admission, slot->network);
}
