/* Sums bytes for the Internet checksum, a vector at a time. */
#include "dtlsvpn/packet/checksum.h"

#include "dtlsvpn/base/limits.h"

#include <arpa/inet.h>
#include <string.h>

/* One register with AVX2, and two on any other x86-64 or AArch64 processor. */
typedef uint32_t lanes __attribute__((vector_size(32)));

enum { LANE_COUNT = sizeof(lanes) / sizeof(uint32_t), VECTORS_FROM = 3 * sizeof(lanes) };

_Static_assert(SUPER_PACKET_MAX / sizeof(uint32_t) < 1 << 15, "a sum of all words fits in 32 bits");

/* These add words in the host's byte order, and the result is swapped once (RFC 1071, section 2B).
 * They copy to `out` unless it is NULL, and are inlined so that no loop has to test that. */
#define INLINED __attribute__((always_inline)) static inline

/* `size` is a multiple of the vector's. */
INLINED uint32_t sum_vectors(const uint8_t *data, size_t size, uint8_t *restrict out)
{
    /* Each lane holds two words. `both` overflows, but with the exact sum of the upper words in
     * hand, that of the lower ones can be had from it: one operation fewer than masking them. */
    lanes both = {0};
    lanes upper = {0};
#pragma GCC unroll 2
    for (size_t done = 0; done < size; done += sizeof(lanes)) {
        lanes words;
        memcpy(&words, data + done, sizeof words);
        if (out)
            memcpy(out + done, &words, sizeof words);
        both += words;
        upper += words >> 16;
    }
    lanes sums = both - (upper << 16) + upper;
    uint32_t sum = 0;
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        sum += sums[lane];
    return sum;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint32_t sum_with_avx2(const uint8_t *data, size_t size,
                                                              uint8_t *restrict out)
{
    return out ? sum_vectors(data, size, out) : sum_vectors(data, size, NULL);
}
#endif

INLINED uint32_t sum_bulk(const uint8_t *data, size_t size, uint8_t *restrict out)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return sum_with_avx2(data, size, out);
#endif
    return sum_vectors(data, size, out);
}

INLINED uint32_t sum_words(struct bytes bytes, uint8_t *restrict out)
{
    size_t done = bytes.size < VECTORS_FROM ? 0 : bytes.size - bytes.size % sizeof(lanes);
    uint32_t sum = done > 0 ? checksum_fold(sum_bulk(bytes.data, done, out)) : 0;
    for (uint32_t pair; done + sizeof pair <= bytes.size; done += sizeof pair) {
        memcpy(&pair, bytes.data + done, sizeof pair);
        if (out)
            memcpy(out + done, &pair, sizeof pair);
        sum += (pair & 0xffff) + (pair >> 16);
    }

    sum = ntohs(checksum_fold(sum));
    for (; done < bytes.size; done++) {
        if (out)
            out[done] = bytes.data[done];
        sum += (uint32_t)bytes.data[done] << (done % 2 == 0 ? 8 : 0);
    }
    return checksum_fold(sum);
}

uint32_t checksum_sum(struct bytes bytes)
{
    return sum_words(bytes, NULL);
}

__attribute__((nonnull)) uint32_t checksum_copy(uint8_t *restrict out, struct bytes bytes)
{
    return sum_words(bytes, out);
}
