/* Flows of IPv4 packets between the world's two hosts, through the tunnel or outside it.
 *
 * This is what all kinds of flow share. Tests use tcp_flow.h and datagram_flow.h. */
#pragma once

#include "world.h"

#include "dtlsvpn/base/cursor.h"

enum { IPV4_HEADER_SIZE = 20, TRANSPORT_HEAD_MAX = 60, TRAFFIC_SERVER_PORT = 5201 };

/* All zero for a flow toward the server, through the tunnel. */
struct traffic_route {
    enum direction direction; /* of the data */
    bool outside;             /* beside the tunnel, on `link`, which must be shaped */
    size_t link;
};

/* The first member of each flow, which the world frees. */
struct traffic {
    struct traffic_route route;
    uint8_t protocol;
    /* Gets the start of a packet from its transport header on. */
    void (*receive)(struct traffic *traffic, enum direction direction, struct reader head);
    void (*expire)(struct traffic *traffic);  /* once `deadline` has come */
    void (*release)(struct traffic *traffic); /* frees what the flow points to */
    usec_t deadline;

    struct world *world;
    uint16_t port; /* the client's, or the identifier of an ICMP echo */
    struct traffic *next;
    struct unsent_packet *unsent; /* the core must not be called while it delivers */
    size_t unsent_count, unsent_capacity;
};

static inline enum direction opposite(enum direction direction)
{
    return direction == UP ? DOWN : UP;
}

/* A zeroed flow of `size` bytes that begins with `model`. Its deadline is now. */
void *traffic_new(struct world *world, size_t size, struct traffic model);
/* The largest IP packet that the flow may send. */
size_t traffic_mtu(const struct traffic *traffic);
/* Writes the first four bytes of a TCP or UDP header. */
void traffic_write_ports(const struct traffic *traffic, enum direction direction,
                         struct writer *writer);
/* Sends `head`, which is a transport header with its checksum left 0 and perhaps some payload,
 * followed by zeros up to an IP packet of `size` bytes. */
void traffic_send(struct traffic *traffic, enum direction direction, struct bytes head,
                  size_t size);

/* For the world */

/* False if the packet is no flow's. */
bool traffic_receive(struct world *world, enum direction direction, struct bytes packet);
/* Does one thing that is due. False if there is none. */
bool traffic_step(struct world *world);
usec_t traffic_deadline(const struct world *world);
void traffic_free_all(struct world *world);
