/* One client's flows, and which side opened each. A flow goes by its tuple as the client sends
 * it. */
#pragma once

#include "dtlsvpn/base/time.h"
#include "dtlsvpn/packet/headers.h"

/* Each has its own timeout and its own room, so that a flood of one kind displaces no other. */
enum flow_state {
    FLOW_OUTBOUND,    /* datagrams, and the client sent the first */
    FLOW_INBOUND,     /* opened toward the client */
    FLOW_ESTABLISHED, /* likewise, and it is TCP past its handshake */
    FLOW_CLOSING,     /* and then past a FIN or an RST */
    FLOW_FRAGMENTS,   /* the rest of a packet whose first fragment has passed */
    FLOW_STATE_COUNT,
    FLOW_UNKNOWN = FLOW_STATE_COUNT,
};

/* What all of a server's clients have taken beyond their guaranteed room. Starts zeroed. */
struct conntrack_pool {
    size_t taken[FLOW_STATE_COUNT];
};

/* Starts zeroed but for the pool. It holds memory only while it has flows. */
struct conntrack {
    struct conntrack_pool *pool;
    struct tracked_flow *table;
    struct tracked_flow *by_age[FLOW_STATE_COUNT]; /* the longest idle first */
    uint16_t counts[FLOW_STATE_COUNT];
};

enum flow_state conntrack_find(struct conntrack *conntrack, const struct five_tuple *tuple,
                               usec_t now);

/* Puts the flow in that state, and starts its timeout again. Without room, the longest idle flow of
 * that state is forgotten; without memory, this one is. */
void conntrack_set(struct conntrack *conntrack, const struct five_tuple *tuple,
                   enum flow_state state, usec_t now);

/* Forgets the flows that have timed out; with NEVER, all. */
void conntrack_expire(struct conntrack *conntrack, usec_t now);
