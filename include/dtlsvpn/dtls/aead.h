/* One key of an authenticated cipher from libcrypto, working in place. */
#pragma once

#include "dtlsvpn/dtls/suite.h"

struct aead;

/* NULL without memory, or if this OpenSSL lacks the cipher. */
MUST_CHECK struct aead *aead_new(const struct suite *suite, const uint8_t *key);
/* Wipes the key. Accepts NULL. */
void aead_free(struct aead *aead);

/* The tag lies right behind `text`. */
MUST_CHECK bool aead_encrypt(struct aead *aead, const uint8_t nonce[SUITE_NONCE_SIZE],
                             struct bytes additional, struct span text);
/* On failure `text` is garbage. */
MUST_CHECK bool aead_decrypt(struct aead *aead, const uint8_t nonce[SUITE_NONCE_SIZE],
                             struct bytes additional, struct span text);
