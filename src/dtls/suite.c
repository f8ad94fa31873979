/* The table of suites: those of libssl that authenticate and encrypt, but for SHA-1 and RSA-PSK.
 * GnuTLS has them too, but for ARIA and DHE, and it adds Camellia-GCM.
 *
 * The usage limits are those of RFC 8446, 5.5 and RFC 9147, 4.5.3, counted in blocks. The other
 * 128-bit block ciphers get AES-GCM's. ChaCha20's is only so that sequence numbers never wrap. */
#include "dtlsvpn/dtls/suite.h"

#include "library_ops.h"

#include <strings.h>
#include <sys/auxv.h>

#define POWER_OF_2(exponent) (UINT64_C(1) << (exponent))
#define BLOCKS_FOR_128_BITS  (UINT64_C(23726566) * 1024) /* 2^24.5 records of 16 KiB */

/* clang-format off */
#define GCM(name, bits) \
    .family = #name, .mode = MODE_GCM, .cipher = #name "-" #bits "-GCM", .key_size = (bits) / 8, \
    .explicit_nonce_size = 8, .tag_size = 16, \
    .block_limit = BLOCKS_FOR_128_BITS, .failure_limit = POWER_OF_2(36)
#define CHACHA20 \
    .family = "ChaCha20", .mode = MODE_POLY1305, .cipher = "ChaCha20-Poly1305", .key_size = 32, \
    .tag_size = 16, .block_limit = POWER_OF_2(47), .failure_limit = POWER_OF_2(36)
#define ANY_CCM(bits) \
    .family = "AES", .mode = MODE_CCM, .cipher = "AES-" #bits "-CCM", .key_size = (bits) / 8, \
    .explicit_nonce_size = 8, .block_limit = POWER_OF_2(33)
#define CCM(bits)   ANY_CCM(bits), .tag_size = 16, .failure_limit = 11863283 /* 2^23.5 */
#define CCM_8(bits) ANY_CCM(bits), .tag_size = 8, .failure_limit = POWER_OF_2(7)
#define CBC(name, bits, hash) \
    .family = #name, .mode = MODE_CBC, .cipher = #name "-" #bits "-CBC", .key_size = (bits) / 8, \
    .explicit_nonce_size = SUITE_BLOCK_SIZE, .tag_size = (hash) / 8, \
    .block_limit = BLOCKS_FOR_128_BITS, .failure_limit = POWER_OF_2(36)

#define SUITE(name, code, exchange, authentication, hash, ...) \
    {name, code, EXCHANGE_##exchange, AUTHENTICATION_##authentication, .digest = "SHA" #hash, \
     __VA_ARGS__}

static const struct suite suites[] = {
    SUITE("ECDHE-ECDSA-AES128-CCM", 0xc0ac, ECDHE, ECDSA, 256, CCM(128)),
    SUITE("ECDHE-ECDSA-AES128-CCM8", 0xc0ae, ECDHE, ECDSA, 256, CCM_8(128)),
    SUITE("ECDHE-ECDSA-AES128-GCM-SHA256", 0xc02b, ECDHE, ECDSA, 256, GCM(AES, 128)),
    SUITE("ECDHE-ECDSA-AES128-SHA256", 0xc023, ECDHE, ECDSA, 256, CBC(AES, 128, 256)),
    SUITE("ECDHE-ECDSA-AES256-CCM", 0xc0ad, ECDHE, ECDSA, 256, CCM(256)),
    SUITE("ECDHE-ECDSA-AES256-CCM8", 0xc0af, ECDHE, ECDSA, 256, CCM_8(256)),
    SUITE("ECDHE-ECDSA-AES256-GCM-SHA384", 0xc02c, ECDHE, ECDSA, 384, GCM(AES, 256)),
    SUITE("ECDHE-ECDSA-AES256-SHA384", 0xc024, ECDHE, ECDSA, 384, CBC(AES, 256, 384)),
    SUITE("ECDHE-ECDSA-ARIA128-GCM-SHA256", 0xc05c, ECDHE, ECDSA, 256, GCM(ARIA, 128)),
    SUITE("ECDHE-ECDSA-ARIA256-GCM-SHA384", 0xc05d, ECDHE, ECDSA, 384, GCM(ARIA, 256)),
    SUITE("ECDHE-ECDSA-CAMELLIA128-SHA256", 0xc072, ECDHE, ECDSA, 256, CBC(Camellia, 128, 256)),
    SUITE("ECDHE-ECDSA-CAMELLIA256-SHA384", 0xc073, ECDHE, ECDSA, 384, CBC(Camellia, 256, 384)),
    SUITE("ECDHE-ECDSA-CHACHA20-POLY1305", 0xcca9, ECDHE, ECDSA, 256, CHACHA20),
    SUITE("ECDHE-ARIA128-GCM-SHA256", 0xc060, ECDHE, RSA, 256, GCM(ARIA, 128)),
    SUITE("ECDHE-ARIA256-GCM-SHA384", 0xc061, ECDHE, RSA, 384, GCM(ARIA, 256)),
    SUITE("ECDHE-RSA-AES128-GCM-SHA256", 0xc02f, ECDHE, RSA, 256, GCM(AES, 128)),
    SUITE("ECDHE-RSA-AES128-SHA256", 0xc027, ECDHE, RSA, 256, CBC(AES, 128, 256)),
    SUITE("ECDHE-RSA-AES256-GCM-SHA384", 0xc030, ECDHE, RSA, 384, GCM(AES, 256)),
    SUITE("ECDHE-RSA-AES256-SHA384", 0xc028, ECDHE, RSA, 384, CBC(AES, 256, 384)),
    SUITE("ECDHE-RSA-CAMELLIA128-SHA256", 0xc076, ECDHE, RSA, 256, CBC(Camellia, 128, 256)),
    SUITE("ECDHE-RSA-CAMELLIA256-SHA384", 0xc077, ECDHE, RSA, 384, CBC(Camellia, 256, 384)),
    SUITE("ECDHE-RSA-CHACHA20-POLY1305", 0xcca8, ECDHE, RSA, 256, CHACHA20),
    SUITE("ECDHE-PSK-AES128-CBC-SHA256", 0xc037, ECDHE, PSK, 256, CBC(AES, 128, 256)),
    SUITE("ECDHE-PSK-AES256-CBC-SHA384", 0xc038, ECDHE, PSK, 384, CBC(AES, 256, 384)),
    SUITE("ECDHE-PSK-CAMELLIA128-SHA256", 0xc09a, ECDHE, PSK, 256, CBC(Camellia, 128, 256)),
    SUITE("ECDHE-PSK-CAMELLIA256-SHA384", 0xc09b, ECDHE, PSK, 384, CBC(Camellia, 256, 384)),
    SUITE("ECDHE-PSK-CHACHA20-POLY1305", 0xccac, ECDHE, PSK, 256, CHACHA20),
    SUITE("DHE-RSA-AES128-CCM", 0xc09e, DHE, RSA, 256, CCM(128)),
    SUITE("DHE-RSA-AES128-CCM8", 0xc0a2, DHE, RSA, 256, CCM_8(128)),
    SUITE("DHE-RSA-AES128-GCM-SHA256", 0x009e, DHE, RSA, 256, GCM(AES, 128)),
    SUITE("DHE-RSA-AES128-SHA256", 0x0067, DHE, RSA, 256, CBC(AES, 128, 256)),
    SUITE("DHE-RSA-AES256-CCM", 0xc09f, DHE, RSA, 256, CCM(256)),
    SUITE("DHE-RSA-AES256-CCM8", 0xc0a3, DHE, RSA, 256, CCM_8(256)),
    SUITE("DHE-RSA-AES256-GCM-SHA384", 0x009f, DHE, RSA, 384, GCM(AES, 256)),
    SUITE("DHE-RSA-AES256-SHA256", 0x006b, DHE, RSA, 256, CBC(AES, 256, 256)),
    SUITE("DHE-RSA-ARIA128-GCM-SHA256", 0xc052, DHE, RSA, 256, GCM(ARIA, 128)),
    SUITE("DHE-RSA-ARIA256-GCM-SHA384", 0xc053, DHE, RSA, 384, GCM(ARIA, 256)),
    SUITE("DHE-RSA-CAMELLIA128-SHA256", 0x00be, DHE, RSA, 256, CBC(Camellia, 128, 256)),
    SUITE("DHE-RSA-CAMELLIA256-SHA256", 0x00c4, DHE, RSA, 256, CBC(Camellia, 256, 256)),
    SUITE("DHE-RSA-CHACHA20-POLY1305", 0xccaa, DHE, RSA, 256, CHACHA20),
    SUITE("DHE-DSS-AES128-GCM-SHA256", 0x00a2, DHE, DSA, 256, GCM(AES, 128)),
    SUITE("DHE-DSS-AES128-SHA256", 0x0040, DHE, DSA, 256, CBC(AES, 128, 256)),
    SUITE("DHE-DSS-AES256-GCM-SHA384", 0x00a3, DHE, DSA, 384, GCM(AES, 256)),
    SUITE("DHE-DSS-AES256-SHA256", 0x006a, DHE, DSA, 256, CBC(AES, 256, 256)),
    SUITE("DHE-DSS-ARIA128-GCM-SHA256", 0xc056, DHE, DSA, 256, GCM(ARIA, 128)),
    SUITE("DHE-DSS-ARIA256-GCM-SHA384", 0xc057, DHE, DSA, 384, GCM(ARIA, 256)),
    SUITE("DHE-DSS-CAMELLIA128-SHA256", 0x00bd, DHE, DSA, 256, CBC(Camellia, 128, 256)),
    SUITE("DHE-DSS-CAMELLIA256-SHA256", 0x00c3, DHE, DSA, 256, CBC(Camellia, 256, 256)),
    SUITE("DHE-PSK-AES128-CBC-SHA256", 0x00b2, DHE, PSK, 256, CBC(AES, 128, 256)),
    SUITE("DHE-PSK-AES128-CCM", 0xc0a6, DHE, PSK, 256, CCM(128)),
    SUITE("DHE-PSK-AES128-CCM8", 0xc0aa, DHE, PSK, 256, CCM_8(128)),
    SUITE("DHE-PSK-AES128-GCM-SHA256", 0x00aa, DHE, PSK, 256, GCM(AES, 128)),
    SUITE("DHE-PSK-AES256-CBC-SHA384", 0x00b3, DHE, PSK, 384, CBC(AES, 256, 384)),
    SUITE("DHE-PSK-AES256-CCM", 0xc0a7, DHE, PSK, 256, CCM(256)),
    SUITE("DHE-PSK-AES256-CCM8", 0xc0ab, DHE, PSK, 256, CCM_8(256)),
    SUITE("DHE-PSK-AES256-GCM-SHA384", 0x00ab, DHE, PSK, 384, GCM(AES, 256)),
    SUITE("DHE-PSK-ARIA128-GCM-SHA256", 0xc06c, DHE, PSK, 256, GCM(ARIA, 128)),
    SUITE("DHE-PSK-ARIA256-GCM-SHA384", 0xc06d, DHE, PSK, 384, GCM(ARIA, 256)),
    SUITE("DHE-PSK-CAMELLIA128-SHA256", 0xc096, DHE, PSK, 256, CBC(Camellia, 128, 256)),
    SUITE("DHE-PSK-CAMELLIA256-SHA384", 0xc097, DHE, PSK, 384, CBC(Camellia, 256, 384)),
    SUITE("DHE-PSK-CHACHA20-POLY1305", 0xccad, DHE, PSK, 256, CHACHA20),
    SUITE("AES128-CCM", 0xc09c, RSA, RSA, 256, CCM(128)),
    SUITE("AES128-CCM8", 0xc0a0, RSA, RSA, 256, CCM_8(128)),
    SUITE("AES128-GCM-SHA256", 0x009c, RSA, RSA, 256, GCM(AES, 128)),
    SUITE("AES128-SHA256", 0x003c, RSA, RSA, 256, CBC(AES, 128, 256)),
    SUITE("AES256-CCM", 0xc09d, RSA, RSA, 256, CCM(256)),
    SUITE("AES256-CCM8", 0xc0a1, RSA, RSA, 256, CCM_8(256)),
    SUITE("AES256-GCM-SHA384", 0x009d, RSA, RSA, 384, GCM(AES, 256)),
    SUITE("AES256-SHA256", 0x003d, RSA, RSA, 256, CBC(AES, 256, 256)),
    SUITE("ARIA128-GCM-SHA256", 0xc050, RSA, RSA, 256, GCM(ARIA, 128)),
    SUITE("ARIA256-GCM-SHA384", 0xc051, RSA, RSA, 384, GCM(ARIA, 256)),
    SUITE("CAMELLIA128-SHA256", 0x00ba, RSA, RSA, 256, CBC(Camellia, 128, 256)),
    SUITE("CAMELLIA256-SHA256", 0x00c0, RSA, RSA, 256, CBC(Camellia, 256, 256)),
    SUITE("PSK-AES128-CBC-SHA256", 0x00ae, PSK, PSK, 256, CBC(AES, 128, 256)),
    SUITE("PSK-AES128-CCM", 0xc0a4, PSK, PSK, 256, CCM(128)),
    SUITE("PSK-AES128-CCM8", 0xc0a8, PSK, PSK, 256, CCM_8(128)),
    SUITE("PSK-AES128-GCM-SHA256", 0x00a8, PSK, PSK, 256, GCM(AES, 128)),
    SUITE("PSK-AES256-CBC-SHA384", 0x00af, PSK, PSK, 384, CBC(AES, 256, 384)),
    SUITE("PSK-AES256-CCM", 0xc0a5, PSK, PSK, 256, CCM(256)),
    SUITE("PSK-AES256-CCM8", 0xc0a9, PSK, PSK, 256, CCM_8(256)),
    SUITE("PSK-AES256-GCM-SHA384", 0x00a9, PSK, PSK, 384, GCM(AES, 256)),
    SUITE("PSK-ARIA128-GCM-SHA256", 0xc06a, PSK, PSK, 256, GCM(ARIA, 128)),
    SUITE("PSK-ARIA256-GCM-SHA384", 0xc06b, PSK, PSK, 384, GCM(ARIA, 256)),
    SUITE("PSK-CAMELLIA128-SHA256", 0xc094, PSK, PSK, 256, CBC(Camellia, 128, 256)),
    SUITE("PSK-CAMELLIA256-SHA384", 0xc095, PSK, PSK, 384, CBC(Camellia, 256, 384)),
    SUITE("PSK-CHACHA20-POLY1305", 0xccab, PSK, PSK, 256, CHACHA20),
};

static const struct suite only_in_gnutls[] = {
    SUITE("ECDHE-ECDSA-CAMELLIA128-GCM-SHA256", 0xc086, ECDHE, ECDSA, 256, GCM(Camellia, 128)),
    SUITE("ECDHE-ECDSA-CAMELLIA256-GCM-SHA384", 0xc087, ECDHE, ECDSA, 384, GCM(Camellia, 256)),
    SUITE("ECDHE-RSA-CAMELLIA128-GCM-SHA256", 0xc08a, ECDHE, RSA, 256, GCM(Camellia, 128)),
    SUITE("ECDHE-RSA-CAMELLIA256-GCM-SHA384", 0xc08b, ECDHE, RSA, 384, GCM(Camellia, 256)),
    SUITE("PSK-CAMELLIA128-GCM-SHA256", 0xc08e, PSK, PSK, 256, GCM(Camellia, 128)),
    SUITE("PSK-CAMELLIA256-GCM-SHA384", 0xc08f, PSK, PSK, 384, GCM(Camellia, 256)),
};
/* clang-format on */

/* Filled at its first use, so that it costs other tunnels no memory. */
static struct suite gnutls_suites[COUNT_OF(suites) + COUNT_OF(only_in_gnutls)];
static size_t gnutls_suite_count;

static void list_gnutls_suites(void)
{
    for (size_t i = 0; i < COUNT_OF(gnutls_suites); i++) {
        struct suite suite =
            i < COUNT_OF(suites) ? suites[i] : only_in_gnutls[i - COUNT_OF(suites)];
        suite.library = LIBRARY_GNUTLS;
        if (suite.exchange != EXCHANGE_DHE && strcmp(suite.family, "ARIA") != 0)
            gnutls_suites[gnutls_suite_count++] = suite;
    }
}

const struct suite *suite_of_library(enum library library, size_t index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (library == LIBRARY_OPENSSL)
        return index < COUNT_OF(suites) ? &suites[index] : NULL;
    pthread_once(&once, list_gnutls_suites);
    return index < gnutls_suite_count ? &gnutls_suites[index] : NULL;
}

const struct suite *suite_find_in(enum library library, uint16_t code)
{
    const struct suite *suite;
    for (size_t i = 0; (suite = suite_of_library(library, i)); i++)
        if (suite->code == code)
            break;
    return suite;
}

const struct suite *suite_find(uint16_t code)
{
    return suite_find_in(LIBRARY_OPENSSL, code) ?: suite_find_in(LIBRARY_GNUTLS, code);
}

enum library suite_take_prefix(const char **name)
{
    for (enum library library = 0; library < LIBRARY_COUNT; library++) {
        size_t size = strlen(library_name(library));
        if (strncasecmp(*name, library_name(library), size) == 0 && (*name)[size] == ':') {
            *name += size + 1;
            return library;
        }
    }
    return LIBRARY_OPENSSL;
}

const struct suite *suite_named_in(enum library library, const char *name)
{
    const struct suite *suite;
    for (size_t i = 0; (suite = suite_of_library(library, i)); i++)
        if (strcasecmp(suite->name, name) == 0)
            break;
    return suite;
}

const struct suite *suite_named(const char *name)
{
    enum library library = suite_take_prefix(&name);
    return suite_named_in(library, name);
}

struct suite_setting suite_setting(const struct suite *suite)
{
    struct suite_setting out;
    bool usual = suite->library == LIBRARY_OPENSSL;
    snprintf(out.text, sizeof out.text, "%s%s%s", usual ? "" : library_name(suite->library),
             usual ? "" : ":", suite->name);
    return out;
}

bool suite_check_host(const struct suite *suite, struct error *error)
{
    return library_load(suite->library, error) &&
           (library_ops(suite->library)->has_suite(suite) ||
            fail_usage(error, "this host's %s lacks %s; choose a suite that both ends have",
                       library_title(suite->library), suite->name));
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
