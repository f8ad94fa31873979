/* The cipher suites that the record layer can protect records with. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/dtls/library.h"

/* A single layer uses one of these two, unless it is told otherwise. */
#define SUITE_DEFAULT     "ECDHE-ECDSA-AES128-GCM-SHA256"
#define SUITE_WITHOUT_AES "ECDHE-ECDSA-CHACHA20-POLY1305"

enum { SUITE_KEY_MAX = 32, SUITE_MAC_MAX = 48, SUITE_NONCE_SIZE = 12, SUITE_BLOCK_SIZE = 16 };

/* The last two have no forward secrecy. */
enum exchange { EXCHANGE_ECDHE, EXCHANGE_DHE, EXCHANGE_RSA, EXCHANGE_PSK };

enum authentication {
    AUTHENTICATION_ECDSA,
    AUTHENTICATION_RSA,
    AUTHENTICATION_DSA,
    AUTHENTICATION_PSK,
};

enum mode {
    MODE_GCM,
    MODE_POLY1305,
    MODE_CCM,
    MODE_CBC, /* then HMAC over the ciphertext, RFC 7366; never the other way round */
};

/* As one library runs it. The other end may use either library for the same code. */
struct suite {
    const char *name; /* as libssl spells it */
    uint16_t code;    /* on the wire */
    enum exchange exchange;
    enum authentication authentication;
    enum mode mode;
    const char *digest; /* of the key derivation, and of CBC's HMAC */
    const char *family; /* the cipher without its mode and size */
    const char *cipher; /* as libcrypto spells it */
    size_t key_size;
    size_t explicit_nonce_size; /* travels in each record; the rest of a nonce is derived */
    size_t tag_size;
    uint64_t block_limit;   /* 16-byte blocks that one key may protect */
    uint64_t failure_limit; /* forgeries that one key may reject */
    enum library library;
};

/* These give NULL for a suite that is not ours, and past the last. */
const struct suite *suite_named_in(enum library library, const char *name);
const struct suite *suite_find_in(enum library library, uint16_t code);
const struct suite *suite_of_library(enum library library, size_t index);
/* The name may have a library's prefix, as in "gnutls:NAME". Without one it is OpenSSL's. */
const struct suite *suite_named(const char *name);
/* OpenSSL's, if that has it. */
const struct suite *suite_find(uint16_t code);

static inline const struct suite *suite_at(size_t index)
{
    return suite_of_library(LIBRARY_OPENSSL, index);
}

/* Moves `*name` past a library's prefix, if it has one. */
enum library suite_take_prefix(const char **name);

/* For suite_named(), and so for files. */
struct suite_setting {
    char text[48];
};

struct suite_setting suite_setting(const struct suite *suite);

/* The most by which a record's body is larger than its plaintext. */
static inline size_t suite_expansion(const struct suite *suite)
{
    return suite->explicit_nonce_size + suite->tag_size +
           (suite->mode == MODE_CBC ? SUITE_BLOCK_SIZE : 0);
}

/* Fails if this host lacks the library, or that the suite, as some hardened ones lack DHE and DSS.
 */
MUST_CHECK bool suite_check_host(const struct suite *suite, struct error *error);

/* Without AES instructions, ChaCha20 is both faster and free of cache-timing leaks. */
bool suite_cpu_has_aes(void);
