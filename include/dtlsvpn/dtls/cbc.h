/* One key of a block cipher in CBC mode with encrypt-then-MAC (RFC 7366), working in place. */
#pragma once

#include "dtlsvpn/dtls/suite.h"

struct cbc;

/* NULL without memory, or if the library lacks the cipher. */
MUST_CHECK struct cbc *cbc_new(const struct suite *suite, const uint8_t *key,
                               const uint8_t *mac_key);
/* Wipes the keys. Accepts NULL. */
void cbc_free(struct cbc *cbc);

/* The size of the IV and the ciphertext for so much plaintext. */
static inline size_t cbc_encrypted_size(size_t text_size)
{
    return (text_size / SUITE_BLOCK_SIZE + 2) * SUITE_BLOCK_SIZE;
}

/* The IV goes right before `text`, and the padding and the MAC right behind it. */
MUST_CHECK bool cbc_encrypt(struct cbc *cbc, struct bytes additional, struct span text);

/* `body` is the IV and the ciphertext, and the MAC lies right behind it. */
MUST_CHECK bool cbc_decrypt(struct cbc *cbc, struct bytes additional, struct span body,
                            struct span *text);
