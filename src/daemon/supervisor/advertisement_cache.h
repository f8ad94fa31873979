/* The router advertisements of the last seconds, unread.
 *
 * The one that gives a link its address and route comes before the link is seen to need a NAT64,
 * and a router may wait for 3 s before it sends the next. */
#pragma once

#include "dtlsvpn/base/time.h"
#include "dtlsvpn/host/io/router_discovery.h"

/* Starts zeroed. */
struct advertisement_cache {
    struct cached_advertisement {
        struct router_advertisement advertisement;
        usec_t received_at;
        bool due; /* has yet to be taken */
    } items[8];
};

/* Replaces the same router's last one, or else the oldest. */
void advertisement_cache_add(struct advertisement_cache *cache,
                             const struct router_advertisement *advertisement, usec_t now);

/* The link has joined the network of `router`. Only what that router has said is due, once more. */
void advertisement_cache_rewind(struct advertisement_cache *cache, unsigned link_index,
                                const struct ip_address *router);

/* One of the link's that is due, or NULL. */
const struct router_advertisement *advertisement_cache_take(struct advertisement_cache *cache,
                                                            unsigned link_index, usec_t now);
