/* The cipher suites that the record layer can protect records with. */
#pragma once

#include "dtlsvpn/base/bytes.h"

enum suite_id {
    SUITE_ECDSA_AES128_GCM,
    SUITE_ECDSA_CHACHA20,
    /* Only for probing other servers */
    SUITE_ECDSA_AES256_GCM,
    SUITE_RSA_AES128_GCM,
    SUITE_RSA_CHACHA20,
    SUITE_RSA_AES256_GCM,
    SUITE_COUNT
};

enum { SUITE_KEY_MAX = 32, SUITE_NONCE_SIZE = 12 };

struct suite {
    const char *name;   /* as libssl spells it */
    uint16_t code;      /* on the wire */
    const char *cipher; /* as libcrypto spells these */
    const char *digest;
    size_t key_size;
    size_t explicit_nonce_size; /* travels in each record; the rest of the nonce is derived */
    size_t tag_size;
    uint64_t block_limit;   /* 16-byte blocks that one key may protect */
    uint64_t failure_limit; /* forgeries that one key may reject */
};

const struct suite *suite_get(enum suite_id id);

/* NULL for a suite that is not ours. */
const struct suite *suite_find(uint16_t code);

/* Without AES instructions, ChaCha20 is both faster and free of cache-timing leaks. */
bool suite_cpu_has_aes(void);
