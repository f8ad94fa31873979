/* Sockets to name servers on a client's uplinks, whose return routes last as long as a look-up. */
#pragma once

#include "dtlsvpn/host/dns/name_sources.h"
#include "dtlsvpn/host/netlink/uplinks.h"

#include <ev.h>

struct query_sockets {
    struct ev_loop *loop;
    bool verbose;
    /* What it takes to remove a return route, the oldest first. */
    struct query_route {
        struct uplink uplink;
        uint16_t port;
    } routes[2 * NAME_SERVERS_MAX];
    size_t count;
    ev_timer expiry;
};

void query_sockets_init(struct query_sockets *sockets, struct ev_loop *loop, bool verbose);

/* Returns a socket that is connected to `server`, or -1. The uplink's own `remote` plays no part,
 * and one of index 0 leaves the choice to the kernel. */
int query_sockets_open(struct query_sockets *sockets, const struct uplink *uplink, uint32_t mark,
                       const struct ip_address *server);

/* Removes the return routes now. */
void query_sockets_clear(struct query_sockets *sockets);
