/* Sums bytes for the Internet checksum, a vector at a time. */
#include "dtlsvpn/packet/checksum.h"

#include "dtlsvpn/base/limits.h"

#include <arpa/inet.h>
#include <string.h>

/* The width that every x86-64 and AArch64 processor has. */
typedef uint32_t lanes __attribute__((vector_size(16)));

enum { LANE_COUNT = sizeof(lanes) / sizeof(uint32_t) };

_Static_assert(SUPER_PACKET_MAX / sizeof(uint32_t) < 1 << 15, "a sum of all words fits in 32 bits");

/* Always inlined, so that each caller gets a loop with no test of `copy` in it. Words are added in
 * the host's byte order, and the result is swapped once (RFC 1071, section 2B). */
__attribute__((always_inline)) static inline uint32_t sum_words(struct bytes bytes, bool copy,
                                                                uint8_t *restrict out)
{
    /* Each lane holds two words. `both` overflows, but with the exact sum of the upper words in
     * hand, that of the lower ones can be had from it: one operation fewer than masking them. */
    lanes both = {0};
    lanes upper = {0};
    size_t done = 0;
#pragma GCC unroll 4
    for (; done < bytes.size - bytes.size % sizeof(lanes); done += sizeof(lanes)) {
        lanes words;
        memcpy(&words, bytes.data + done, sizeof words);
        if (copy)
            memcpy(out + done, &words, sizeof words);
        both += words;
        upper += words >> 16;
    }
    lanes sums = both - (upper << 16) + upper;
    uint32_t sum = 0;
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        sum += sums[lane];

    sum = ntohs(checksum_fold(sum));
    for (; done < bytes.size; done++) {
        if (copy)
            out[done] = bytes.data[done];
        sum += (uint32_t)bytes.data[done] << (done % 2 == 0 ? 8 : 0);
    }
    return checksum_fold(sum);
}

uint32_t checksum_sum(struct bytes bytes)
{
    return sum_words(bytes, false, NULL);
}

uint32_t checksum_copy(uint8_t *restrict out, struct bytes bytes)
{
    return sum_words(bytes, true, out);
}
