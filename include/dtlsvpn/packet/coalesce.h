/* Merges consecutive TCP segments, or UDP datagrams, into super-packets for the TUN device, without
 * copying them. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/offload.h"

#include <sys/uio.h>

enum {
    COALESCE_PARTS_MAX = 64,
    COALESCE_SIZE_MAX = 65535, /* of a merged packet, with its headers */
    COALESCE_FLOWS_MAX = 8,    /* that can be interleaved and still merge */
};

/* Takes one packet, given in `count` parts, of which the first holds all its headers. */
typedef void packet_sink(void *context, const struct offload *offload, const struct iovec *parts,
                         size_t count);

struct coalescer;

enum merging { MERGE_NOTHING, MERGE_TCP, MERGE_TCP_AND_UDP };

/* What is not merged goes straight to the sink. */
MUST_CHECK struct coalescer *coalescer_new(enum merging merge, packet_sink *sink, void *context);
/* Accepts NULL. */
void coalescer_free(struct coalescer *coalescer);

/* From the next packet on. The sink may call it. */
void coalescer_set_merging(struct coalescer *coalescer, enum merging merge);

/* `packet` has passed ip_read_ends(). It may be changed, and must stay until the next flush. The
 * packets of one flow reach the sink in their order. */
void coalescer_add(struct coalescer *coalescer, struct span packet);

void coalescer_flush(struct coalescer *coalescer);
