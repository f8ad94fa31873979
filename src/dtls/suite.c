/* The table of suites. The usage limits are those of RFC 8446, 5.5 and RFC 9147, 4.5.3. */
#include "dtlsvpn/dtls/suite.h"

#include <sys/auxv.h>

/* The block limit is 2^24.5 records of 16 KiB. */
#define AES_GCM(bits, hash)                                                                        \
    .cipher = "AES-" #bits "-GCM", .digest = (hash), .key_size = (bits) / 8,                       \
    .explicit_nonce_size = 8, .tag_size = 16, .block_limit = UINT64_C(23726566) * 1024,            \
    .failure_limit = UINT64_C(1) << 36

/* The block limit is only so that sequence numbers never wrap. */
#define CHACHA20_POLY1305                                                                          \
    .cipher = "ChaCha20-Poly1305", .digest = "SHA256", .key_size = 32, .tag_size = 16,             \
    .block_limit = UINT64_C(1) << 47, .failure_limit = UINT64_C(1) << 36

static const struct suite suites[SUITE_COUNT] = {
    [SUITE_ECDSA_AES128_GCM] = {"ECDHE-ECDSA-AES128-GCM-SHA256", 0xc02b, AES_GCM(128, "SHA256")},
    [SUITE_ECDSA_CHACHA20] = {"ECDHE-ECDSA-CHACHA20-POLY1305", 0xcca9, CHACHA20_POLY1305},
    [SUITE_ECDSA_AES256_GCM] = {"ECDHE-ECDSA-AES256-GCM-SHA384", 0xc02c, AES_GCM(256, "SHA384")},
    [SUITE_RSA_AES128_GCM] = {"ECDHE-RSA-AES128-GCM-SHA256", 0xc02f, AES_GCM(128, "SHA256")},
    [SUITE_RSA_CHACHA20] = {"ECDHE-RSA-CHACHA20-POLY1305", 0xcca8, CHACHA20_POLY1305},
    [SUITE_RSA_AES256_GCM] = {"ECDHE-RSA-AES256-GCM-SHA384", 0xc030, AES_GCM(256, "SHA384")},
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
