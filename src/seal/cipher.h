/* The cryptography of a sealed file, all of it OpenSSL's. */
#pragma once

#include "dtlsvpn/seal/seal.h"

enum { SEAL_SALT_SIZE = 32, SEAL_NONCE_SIZE = 12, SEAL_TAG_SIZE = 16 };

struct scrypt_cost {
    uint8_t log_n;
    uint8_t r;
    uint8_t p;
};

struct key_wrap {
    uint8_t bytes[SEAL_WRAPPED_KEY_SIZE];
};

/* scrypt. Its memory is back with the system on return. */
MUST_CHECK bool cipher_stretch(struct bytes passphrase, const uint8_t salt[SEAL_SALT_SIZE],
                               struct scrypt_cost cost, struct seal_key *key, struct error *error);

/* HKDF with SHA-256. */
MUST_CHECK bool cipher_derive(struct bytes secret, const uint8_t salt[SEAL_SALT_SIZE],
                              const char *purpose, struct seal_key *key, struct error *error);

/* AES key wrap (RFC 3394). Unwrapping fails under any other `lock`. */
MUST_CHECK bool cipher_wrap(const struct seal_key *lock, const struct seal_key *key,
                            struct key_wrap *wrap);
MUST_CHECK bool cipher_unwrap(const struct seal_key *lock, const struct key_wrap *wrap,
                              struct seal_key *key);

/* AES-GCM. A key must encrypt only once with each nonce. A ciphertext ends in its tag. */
MUST_CHECK bool cipher_encrypt(const struct seal_key *key, const uint8_t nonce[SEAL_NONCE_SIZE],
                               struct bytes header, struct bytes content, uint8_t *ciphertext);
MUST_CHECK bool cipher_decrypt(const struct seal_key *key, const uint8_t nonce[SEAL_NONCE_SIZE],
                               struct bytes header, struct bytes ciphertext, uint8_t *content);
