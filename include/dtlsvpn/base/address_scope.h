/* How far an address reaches, and questions about lists of addresses. */
#pragma once

#include "dtlsvpn/base/address.h"

enum scope {
    SCOPE_HOST,      /* loopback, or no address in particular */
    SCOPE_LINK,      /* link-local */
    SCOPE_MULTICAST, /* or broadcast to all */
    SCOPE_PRIVATE,   /* never used on the internet */
    SCOPE_GLOBAL,
};

/* SCOPE_GLOBAL unless all of the network has one other scope. */
enum scope prefix_scope(const struct prefix *network);
enum scope ip_scope(const struct ip_address *ip);

/* Whether all of `inner` lies in `outer`. */
bool prefix_covers(const struct prefix *outer, const struct prefix *inner);
bool prefixes_cover(const struct prefix *list, size_t count, const struct prefix *inner);
bool prefixes_contain(const struct prefix *list, size_t count, const struct ip_address *ip);

/* Appends `ip` unless it is listed or the list has `most` already. */
void ip_list_add(struct ip_address *list, size_t *count, size_t most, const struct ip_address *ip);
