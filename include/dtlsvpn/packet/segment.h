/* Turns what the TUN device gives into finished IP packets: cuts a super-packet into its segments,
 * and completes a partial checksum. Each packet is written once, to where it will be encrypted. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/offload.h"

struct segmenter {
    struct bytes packet;
    struct offload offload;
    size_t position; /* of the first byte that has not been written */
    /* Only for a super-packet: */
    bool udp;
    size_t transport_start;
    size_t header_size;
    size_t count;               /* of segments written */
    uint32_t pseudo_header_sum; /* without the length */
};

/* `packet` has passed ip_read_ends() and outlives the segmenter. Fails if `offload` does not fit
 * it. An ordinary packet is its own only segment. */
MUST_CHECK bool segmenter_start(struct segmenter *segmenter, struct bytes packet,
                                const struct offload *offload);

/* Before the first segment: cuts TCP into packets of at most `size` bytes, if it can. That holds
 * for an ordinary packet of plain data too. Anything else stays as it is. */
void segmenter_limit(struct segmenter *segmenter, size_t size);

/* The size of the next segment, or 0 after the last. */
size_t segmenter_next_size(const struct segmenter *segmenter);

/* Writes the next segment to `out`, which has room for it and any alignment. */
void segmenter_write(struct segmenter *segmenter, uint8_t *out);
