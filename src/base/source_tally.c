/* Keeps a count for each network and each address that holds something. */
#include "dtlsvpn/base/source_tally.h"

#include <stdlib.h>

static struct prefix network_of(const struct ip_address *ip)
{
    return prefix_network(&(struct prefix){*ip, ip->version == 6 ? 48 : 24});
}

static struct prefix address_of(const struct ip_address *ip)
{
    return prefix_network(&(struct prefix){*ip, ip->version == 6 ? 64 : 32});
}

static struct share *find(const struct source_tally *tally, struct prefix prefix)
{
    struct share *share;
    HASH_FIND(hh, tally->shares, &prefix, sizeof prefix, share);
    return share;
}

bool source_holds_more(const struct source *a, const struct source *b)
{
    if (a->network->count != b->network->count)
        return a->network->count > b->network->count;
    return a->address->count > b->address->count;
}

struct source source_tally_find(const struct source_tally *tally, const struct ip_address *ip)
{
    return (struct source){find(tally, network_of(ip)), find(tally, address_of(ip))};
}

static struct share *acquire(struct source_tally *tally, struct prefix prefix)
{
    struct share *share = find(tally, prefix);
    if (!share) {
        share = calloc(1, sizeof *share);
        if (!share)
            return NULL;
        share->prefix = prefix;
        HASH_ADD(hh, tally->shares, prefix, sizeof prefix, share);
    }
    if (!share->hh.tbl) {
        free(share);
        return NULL;
    }
    share->count++;
    return share;
}

static void release(struct source_tally *tally, struct share *share)
{
    if (!share || --share->count > 0)
        return;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table, so there is one */
    HASH_DEL(tally->shares, share);
    free(share);
}

bool source_tally_add(struct source_tally *tally, const struct ip_address *ip,
                      struct source *source)
{
    source->network = acquire(tally, network_of(ip));
    source->address = source->network ? acquire(tally, address_of(ip)) : NULL;
    if (!source->address)
        release(tally, source->network);
    return source->address != NULL;
}

void source_tally_remove(struct source_tally *tally, const struct source *source)
{
    release(tally, source->address);
    release(tally, source->network);
}
