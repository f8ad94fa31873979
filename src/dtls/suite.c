/* The table of suites. The usage limits are those of RFC 8446, 5.5 and RFC 9147, 4.5.3. */
#include "dtlsvpn/dtls/suite.h"

#include <sys/auxv.h>

static const struct suite suites[SUITE_COUNT] = {
    [SUITE_ECDSA_AES128_GCM] =
        {
            .name = "ECDHE-ECDSA-AES128-GCM-SHA256",
            .code = 0xc02b,
            .cipher = "AES-128-GCM",
            .digest = "SHA256",
            .key_size = 16,
            .explicit_nonce_size = 8,
            .tag_size = 16,
            .block_limit = UINT64_C(23726566) * 1024, /* 2^24.5 records of 16 KiB */
            .failure_limit = UINT64_C(1) << 36,
        },
    [SUITE_ECDSA_CHACHA20] =
        {
            .name = "ECDHE-ECDSA-CHACHA20-POLY1305",
            .code = 0xcca9,
            .cipher = "ChaCha20-Poly1305",
            .digest = "SHA256",
            .key_size = 32,
            .tag_size = 16,
            .block_limit = UINT64_C(1) << 47, /* only so that sequence numbers never wrap */
            .failure_limit = UINT64_C(1) << 36,
        },
};

const struct suite *suite_get(enum suite_id id)
{
    return &suites[id];
}

const struct suite *suite_find(uint16_t code)
{
    for (size_t i = 0; i < SUITE_COUNT; i++)
        if (suites[i].code == code)
            return &suites[i];
    return NULL;
}

bool suite_cpu_has_aes(void)
{
#if defined __x86_64__ || defined __i386__
    return __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul");
#elif defined __aarch64__
    return getauxval(AT_HWCAP) & HWCAP_AES;
#elif defined __powerpc64__
    return getauxval(AT_HWCAP2) & PPC_FEATURE2_HAS_VEC_CRYPTO;
#elif defined __s390x__
    return true;
#else
    return false;
#endif
}
