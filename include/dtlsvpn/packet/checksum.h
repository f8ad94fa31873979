/* The Internet checksum (RFC 1071).
 *
 * A sum is that of big-endian 16-bit words, with its carries kept. So the sums of fragments that
 * each begin at an even offset, and single fields such as a length, combine with a plain `+`. */
#pragma once

#include "dtlsvpn/base/bytes.h"

/* The sum of at most SUPER_PACKET_MAX bytes. It fits in 16 bits. */
uint32_t checksum_sum(struct bytes bytes);

/* The same, copying the bytes to `out` in the same pass. */
uint32_t checksum_copy(uint8_t *restrict out, struct bytes bytes);

static inline uint16_t checksum_fold(uint32_t sum)
{
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)(sum + (sum >> 16));
}

/* What belongs in a checksum field that was summed as 0. It is 0 for data with a right checksum. */
static inline uint16_t checksum_finish(uint32_t sum)
{
    return (uint16_t)~checksum_fold(sum);
}
