/* libcrypto's X25519MLKEM768, the hybrid KEM of TLS 1.3. OpenSSL has it from 3.5. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <openssl/types.h>

enum { KEM_PUBLIC_KEY_SIZE = 1216, KEM_CIPHERTEXT_SIZE = 1120, KEM_SECRET_SIZE = 64 };

/* A key for one exchange, for EVP_PKEY_free(). NULL on failure. */
MUST_CHECK EVP_PKEY *kem_generate(uint8_t public_key[KEM_PUBLIC_KEY_SIZE]);

MUST_CHECK bool kem_encapsulate(struct bytes public_key, uint8_t ciphertext[KEM_CIPHERTEXT_SIZE],
                                uint8_t secret[KEM_SECRET_SIZE]);
MUST_CHECK bool kem_decapsulate(EVP_PKEY *key, struct bytes ciphertext,
                                uint8_t secret[KEM_SECRET_SIZE]);
