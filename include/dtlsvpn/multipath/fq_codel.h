/* Packets that wait for a slow link: FQ-CoDel (RFC 8290), in memory of a fixed size.
 *
 * Flows take turns, and one that has nothing waiting goes first. A flow that keeps its queue long
 * is told so, by ECN or by a drop. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

struct fair_queue;

/* For packets of at most `packet_size_max`. Counts drops in `*dropped`. NULL without memory. */
MUST_CHECK struct fair_queue *fair_queue_new(size_t packet_size_max, uint64_t *dropped);
/* Accepts NULL. */
void fair_queue_free(struct fair_queue *queue);

/* Room for the next packet of the flow with that hash, to be filled at once; or NULL if it is too
 * large. A full queue drops the oldest packet of its longest flow. */
MUST_CHECK uint8_t *fair_queue_add(struct fair_queue *queue, uint32_t hash, size_t size,
                                   usec_t now);

bool fair_queue_is_empty(const struct fair_queue *queue);

/* The packet whose turn it is, valid until the next is added; empty if there is none. */
struct bytes fair_queue_take(struct fair_queue *queue, usec_t now);
