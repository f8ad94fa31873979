/* Hands an authenticated cipher's work to the library of its suite. */
#include "dtlsvpn/dtls/aead.h"

#include "library_ops.h"

struct aead *aead_new(const struct suite *suite, const uint8_t *key)
{
    return library_primitives(suite->library)->aead_new(suite, key);
}

void aead_free(struct aead *aead)
{
    if (aead)
        aead->primitives->aead_free(aead);
}

bool aead_encrypt(struct aead *aead, const uint8_t nonce[SUITE_NONCE_SIZE], struct bytes additional,
                  struct bytes text, uint8_t *out)
{
    return aead->primitives->aead_encrypt(aead, nonce, additional, text, out);
}

bool aead_decrypt(struct aead *aead, const uint8_t nonce[SUITE_NONCE_SIZE], struct bytes additional,
                  struct span text)
{
    return aead->primitives->aead_decrypt(aead, nonce, additional, text);
}
