/* Counts what each network holds of something that strangers share, and each of its addresses. A
 * network is an IPv4 /24 or an IPv6 /48, and an IPv6 /64 counts as one address. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/hash_table.h"

struct share {
    struct prefix prefix;
    size_t count;
    UT_hash_handle hh;
};

/* Either is NULL while it holds nothing. */
struct source {
    struct share *network;
    struct share *address;
};

/* Starts zeroed, and holds no memory while it counts nothing. */
struct source_tally {
    struct share *shares; /* a hash table by prefix */
};

static inline size_t share_count(const struct share *share)
{
    return share ? share->count : 0;
}

/* By their networks, and then by their addresses. */
bool source_holds_more(const struct source *a, const struct source *b);

struct source source_tally_find(const struct source_tally *tally, const struct ip_address *ip);
/* Counts one more. Fails without memory. */
MUST_CHECK bool source_tally_add(struct source_tally *tally, const struct ip_address *ip,
                                 struct source *source);
void source_tally_remove(struct source_tally *tally, const struct source *source);
