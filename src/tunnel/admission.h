/* Shares a server's room for half-open handshakes among networks, and a network's among its
 * addresses. A network is an IPv4 /24 or an IPv6 /48, and an IPv6 /64 counts as one address. */
#pragma once

#include "dtlsvpn/tunnel/opening.h"

/* Lives inside its owner. */
struct place {
    struct opening *opening;
    struct holding *network;
    struct holding *address;
    struct place *next;
    struct place *prev;
};

/* Starts zeroed, and holds no memory once all have left. */
struct places {
    struct place *taken;
    size_t count;
    struct holding *holdings; /* a hash table by prefix */
};

/* Whether a handshake from `ip` may begin. If it succeeds one on the same flow, `*leaver` is that
 * one's place, and else NULL. Afterwards it is the place to give up first, or NULL if one is free.
 */
MUST_CHECK bool places_find(const struct places *places, const struct ip_address *ip,
                            struct place **leaver, usec_t now);

/* Fails without memory. */
MUST_CHECK bool places_take(struct places *places, struct place *place, struct opening *opening);
void places_leave(struct places *places, struct place *place);
