/* A TCP connection on each link of the world, for the tunnel to run over. It delivers everything in
 * order: what the link drops comes a timeout later, and holds up all that follows. */
#pragma once

#include "dtlsvpn/multipath/failover.h"

struct tcp_dial;
struct world;

struct tcp_path {
    bool dialled;
    bool open;
    bool stuck; /* this one connection passes nothing */
    uint16_t socket;
    unsigned dials;
    usec_t dialled_at;
    usec_t patience;
    usec_t due; /* of the dial's next step */
    struct tcp_segment *queues[2];
    size_t queued[2]; /* bytes */
    bool blocked[2];  /* that end was told that there is no room */
};

/* The route that the client is offered beside this UDP path. */
struct path_spec tcp_path_route(const struct path_spec *udp);
/* Both ends learn at once that it is gone. */
void tcp_path_reset(struct world *world, size_t link);

/* For world.c and network.c */
void tcp_path_dial(void *end, const struct path_spec *route, const struct tcp_dial *how);
void tcp_path_hang_up(void *end, uint32_t route_id);
size_t tcp_path_room(void *context, const struct flow *flow);
void tcp_path_send(struct world *world, size_t direction, const struct flow *flow,
                   struct bytes datagram);
bool tcp_paths_step(struct world *world);
usec_t tcp_paths_deadline(struct world *world);
/* Tells nobody. */
void tcp_paths_clear(struct world *world);
