/* One key of an authenticated cipher from its suite's library. */
#pragma once

#include "dtlsvpn/dtls/suite.h"

struct aead;

/* NULL without memory, or if the library lacks the cipher. */
MUST_CHECK struct aead *aead_new(const struct suite *suite, const uint8_t *key);
/* Wipes the key. Accepts NULL. */
void aead_free(struct aead *aead);

/* Writes the ciphertext and then the tag to `out`, which is `text` itself or does not overlap it.
 */
MUST_CHECK bool aead_encrypt(struct aead *aead, const uint8_t nonce[SUITE_NONCE_SIZE],
                             struct bytes additional, struct bytes text, uint8_t *out);
/* In place. The tag lies right behind `text`. On failure `text` is garbage. */
MUST_CHECK bool aead_decrypt(struct aead *aead, const uint8_t nonce[SUITE_NONCE_SIZE],
                             struct bytes additional, struct span text);
