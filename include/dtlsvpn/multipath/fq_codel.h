/* Packets that wait for a slow link: FQ-CoDel (RFC 8290), in memory of a fixed size.
 *
 * Flows take turns, and one that has nothing waiting goes first. A flow that keeps its queue long
 * is told so, by ECN or by a drop. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

struct fq_codel;

/* For packets of at most `packet_size_max`. Counts drops in `*dropped`. NULL without memory. */
MUST_CHECK struct fq_codel *fq_codel_new(size_t packet_size_max, uint64_t *dropped);
/* Accepts NULL. */
void fq_codel_free(struct fq_codel *queue);

/* Room for the next packet of the flow with that hash, to be filled at once; or NULL if it is too
 * large. A full queue drops the oldest packet of its longest flow. */
MUST_CHECK uint8_t *fq_codel_add(struct fq_codel *queue, uint32_t hash, size_t size, usec_t now);

bool fq_codel_is_empty(const struct fq_codel *queue);

/* The packet whose turn it is, valid until the next is added; empty if there is none. */
struct bytes fq_codel_take(struct fq_codel *queue, usec_t now);
