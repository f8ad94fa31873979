/* Decides who gets a place, and who loses one for it.
 *
 * To end a handshake wastes the work that went into it, and an honest crowd would never get in if
 * its members displaced each other. So only those lose who hold more than the newcomer. */
#include "places.h"

#include <stdlib.h>
#include <utlist.h>

/* Enough for a slow path, or for a flight that is lost three times. */
#define SILENCE_ALLOWED (2 * SECOND)

/* Who holds so many times what the newcomer would loses a place without being silent. */
enum { GREED_FACTOR = 8 };

struct holding {
    struct prefix prefix;
    size_t count;
    UT_hash_handle hh;
};

/* What a newcomer's network and address hold already; NULL for nothing. */
struct claim {
    const struct holding *network;
    const struct holding *address;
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

static struct holding *find(const struct places *places, struct prefix prefix)
{
    struct holding *holding;
    HASH_FIND(hh, places->holdings, &prefix, sizeof prefix, holding);
    return holding;
}

static size_t count_of(const struct holding *holding)
{
    return holding ? holding->count : 0;
}

/* Jobs run in turn, so each of a network's delays everybody. */
static bool may_add_job(const struct places *places, const struct claim *claim)
{
    size_t most = claim->address ? OPENINGS_PER_NETWORK_MAX : JOBS_PER_NETWORK_MAX;
    if (count_of(claim->network) < most)
        return true;
    size_t jobs = 0;
    for (const struct place *each = places->taken; each; each = each->next)
        jobs += each->network == claim->network && opening_is_working(each->opening);
    return jobs < most;
}

/* A job that is out cannot be recalled, so if silence gave its place away, one address could queue
 * any number of them. Greed can: each such loss evens the shares out, which soon ends. */
static bool is_silent(const struct place *place, usec_t now)
{
    return now - place->opening->flight_at >= SILENCE_ALLOWED &&
           !opening_is_working(place->opening);
}

static bool must_yield(const struct place *place, const struct claim *claim, usec_t now)
{
    bool neighbour = place->network == claim->network;
    if (claim->over_quota && !neighbour)
        return false;
    if (place->address == claim->address)
        return claim->over_quota && is_silent(place, now);
    size_t held = count_of(neighbour ? place->address : place->network);
    size_t wanted = count_of(neighbour ? claim->address : claim->network) + 1;
    return held >= GREED_FACTOR * wanted || (held > wanted && is_silent(place, now));
}

static bool holds_more(const struct place *a, const struct place *b)
{
    if (a->network->count != b->network->count)
        return a->network->count > b->network->count;
    return a->address->count > b->address->count;
}

/* Of equals, the oldest. */
static struct place *choose_leaver(const struct places *places, const struct claim *claim,
                                   usec_t now)
{
    struct place *leaver = NULL;
    for (struct place *each = places->taken; each; each = each->next)
        if ((!leaver || holds_more(each, leaver)) && must_yield(each, claim, now))
            leaver = each;
    return leaver;
}

bool places_find(const struct places *places, const struct ip_address *ip, struct place **leaver,
                 usec_t now)
{
    struct claim claim = {find(places, network_of(ip)), find(places, address_of(ip)), false};
    size_t quota = OPENINGS_PER_NETWORK_MAX + (claim.address ? 0 : FIRST_OPENINGS_MAX);
    claim.over_quota = count_of(claim.network) >= quota;
    if (*leaver && opening_is_working((*leaver)->opening))
        return false;
    if (!*leaver && (claim.over_quota || places->count >= OPENINGS_MAX)) {
        *leaver = choose_leaver(places, &claim, now);
        if (!*leaver)
            return false;
    }
    return may_add_job(places, &claim);
}

static struct holding *hold(struct places *places, struct prefix prefix)
{
    struct holding *holding = find(places, prefix);
    if (!holding) {
        holding = calloc(1, sizeof *holding);
        if (!holding)
            return NULL;
        holding->prefix = prefix;
        HASH_ADD(hh, places->holdings, prefix, sizeof prefix, holding);
    }
    if (!holding->hh.tbl) {
        free(holding);
        return NULL;
    }
    holding->count++;
    return holding;
}

static void release(struct places *places, struct holding *holding)
{
    if (!holding || --holding->count > 0)
        return;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table, so there is one */
    HASH_DEL(places->holdings, holding);
    free(holding);
}

bool places_take(struct places *places, struct place *place, struct opening *opening)
{
    const struct ip_address *ip = &opening->flow.remote.ip;
    *place = (struct place){.opening = opening, .network = hold(places, network_of(ip))};
    place->address = place->network ? hold(places, address_of(ip)) : NULL;
    if (!place->address) {
        release(places, place->network);
        return false;
    }
    DL_APPEND(places->taken, place);
    places->count++;
    return true;
}

void places_leave(struct places *places, struct place *place)
{
    DL_DELETE(places->taken, place);
    places->count--;
    release(places, place->address);
    release(places, place->network);
}
