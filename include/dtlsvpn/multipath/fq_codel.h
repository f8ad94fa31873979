/* The packets that wait for a path: FQ-CoDel (RFC 8290), with a queue for each flow.
 *
 * Flows take turns, and a sparse one goes first. A flow that keeps its queue long is told so, by
 * ECN or by a drop. A lost packet returns to the front of its flow's queue, and is not dropped
 * there. */
#pragma once

#include "dtlsvpn/base/drop.h"
#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/multipath/codel.h"
#include "dtlsvpn/path/kept_packet.h"

struct flow_queue {
    struct packet_list lost;
    struct packet_list fresh;
    uint32_t hash;
    uint32_t bytes; /* of the fresh packets */
    int32_t deficit;
    uint32_t last_id;    /* of the packet that the next is to follow at the receiver */
    bool has_last_id;    /* these two are the caller's */
    bool is_new;         /* which list it is in */
    usec_t sparse_until; /* when it will have sent no more than a sparse flow does */
    usec_t bulk_until;   /* the caller's: it is kept in order until then, whatever its rate */
    usec_t steady_since; /* also the caller's: since when it has sent without a pause, */
    usec_t steady_until; /* and when the next pause begins */
    struct codel codel;
    struct flow_queue *next;
    struct flow_queue *prev; /* NULL while it is in neither list */
    UT_hash_handle hh;
};

/* Set `memory` and `drops`, and zero the rest. */
struct fq_codel {
    struct buffer_account *memory;
    struct drops *drops;
    size_t count; /* of packets */
    size_t bytes; /* of memory, for the fresh ones */
    struct flow_queue *flows;
    struct flow_queue *new_flows;
    struct flow_queue *old_flows;
    bool sparse_first; /* such flows have a path of their own, so they never wait for a turn */
};

/* Counts its packets as dropped for `reason`. */
void fq_codel_clear(struct fq_codel *queue, enum drop reason);

/* The queue of the flow with this hash. Beyond QUEUE_FLOWS_MAX, busy flows share. NULL without
 * memory. Valid until the next call. */
struct flow_queue *fq_codel_flow(struct fq_codel *queue, uint32_t hash);

/* Queues a packet, for the caller to fill at once. To make room it drops the oldest packets of the
 * longest flow. If that is not enough it gives NULL, and counts a drop. */
MUST_CHECK struct kept_packet *fq_codel_add(struct fq_codel *queue, struct flow_queue *flow,
                                            size_t size, usec_t now);

void fq_codel_add_lost(struct fq_codel *queue, struct kept_packet *packet, usec_t now);

/* Drops some packets of the longest flow. False if there are none. */
bool fq_codel_shorten(struct fq_codel *queue);

/* The flow whose turn it is, or NULL. It `is_new` if it has its turn for being sparse. */
struct flow_queue *fq_codel_next(struct fq_codel *queue);

/* The packet whose turn it is, and its flow; or NULL, also if CoDel has just dropped it. */
struct kept_packet *fq_codel_take(struct fq_codel *queue, const struct codel_settings *settings,
                                  struct flow_queue **flow, usec_t now);

bool flow_queue_is_sparse(const struct flow_queue *flow, usec_t now);

static inline const struct kept_packet *flow_queue_head(const struct flow_queue *flow)
{
    return flow->lost.first ?: flow->fresh.first;
}
