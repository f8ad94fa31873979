/* Shares a server's room for half-open handshakes among networks, and a network's among its
 * addresses. */
#pragma once

#include "dtlsvpn/base/source_tally.h"
#include "dtlsvpn/tunnel/layered_handshake.h"

/* Lives inside its owner. */
struct admission_slot {
    struct layered_handshake *pending;
    struct source source;
    struct admission_slot *next;
    struct admission_slot *prev;
};

/* Starts zeroed, and holds no memory once all have left. */
struct admission {
    struct admission_slot *taken;
    size_t count;
    struct source_tally sources;
};

/* Whether a handshake from `ip` may begin. On entry `*evicted` is the slot of the handshake that it
 * replaces on the same flow, or NULL. On return it is the slot to free first, or NULL if there is
 * room. */
MUST_CHECK bool admission_find(const struct admission *admission, const struct ip_address *ip,
                               struct admission_slot **evicted, usec_t now);

/* Fails without memory. */
MUST_CHECK bool admission_take(struct admission *admission, struct admission_slot *slot,
                               struct layered_handshake *pending);
void admission_leave(struct admission *admission, struct admission_slot *slot);
