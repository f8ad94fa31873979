/* The links and addresses on which a client may try TCP, and a socket on one when it asks. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/netlink/uplinks.h"
#include "dtlsvpn/tunnel/client.h"

struct tcp_route_entry {
    struct uplink uplink;
    uint16_t id;
    /* Its latest socket, and its latest express one. Each has a return route. */
    struct tcp_socket {
        uint16_t id;
        uint16_t port;   /* 0 for none */
        int reservation; /* of that port, so that the route serves no other program */
    } sockets[2];
};

/* Starts zeroed. */
struct tcp_routes {
    struct tcp_route_entry items[PATHS_MAX];
    size_t count;
    uint16_t last_id;
};

/* A route keeps its id while its link and addresses stay. Does what it can, and returns false if
 * something failed. */
MUST_CHECK bool tcp_routes_update(struct tcp_routes *routes, const struct uplink_list *found,
                                  struct error *error);
void tcp_routes_clear(struct tcp_routes *routes);

bool tcp_routes_have_socket(const struct tcp_routes *routes, uint16_t socket_id);

/* Answers a TO_SUPERVISOR_DIAL, with `socket_id` for the new socket. */
void tcp_routes_dial(struct tcp_routes *routes, uint32_t route_id, const struct tcp_dial *how,
                     uint16_t socket_id, uint32_t mark, struct worker_process *worker);

/* Whether a socket of the old uplink may serve the new one. A link with another gateway, or whose
 * carrier has returned, may be on another network though its address is the same. */
static inline bool uplink_continues(const struct uplink *old, const struct uplink *new)
{
    return old->index == new->index &&ip_equal(&old->local, &new->local) &&
           endpoint_equal(&old->remote, &new->remote) && ip_equal(&old->gateway, &new->gateway) &&
           (!new->carrier || (old->carrier && old->carrier_changes == new->carrier_changes));
}
