/* The work that the kernel leaves to us with a packet from the TUN device, or we leave to it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zero for an ordinary, finished packet. */
struct offload {
    /* If not 0, this is a TCP or UDP super-packet, with this much payload in each segment. */
    uint16_t segment_size;
    /* The IP and transport headers of a super-packet. Only toward the kernel: its own is
     * unreliable. */
    uint16_t header_size;
    /* The checksum at `checksum_start + checksum_offset` covers only the pseudo-header so far, and
     * lacks the bytes from `checksum_start` on. */
    bool partial_checksum;
    uint16_t checksum_start;
    uint16_t checksum_offset;
};

enum { UDP_CHECKSUM_AT = 6 };

/* Toward the kernel, where a super-packet always has a partial checksum. */
static inline bool offload_is_merged_udp(const struct offload *offload)
{
    return offload->segment_size != 0 && offload->checksum_offset == UDP_CHECKSUM_AT;
}
