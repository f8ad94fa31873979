/* The record ciphers of a GnuTLS layer. They are libgcrypt's, whose ChaCha20 and Camellia use
 * vector instructions and are several times as fast as GnuTLS's own. */
#include "state.h"

#include <stdlib.h>

static int algorithm_of(const struct suite *suite)
{
    bool wide = suite->key_size == SUITE_KEY_MAX;
    if (suite->mode == MODE_POLY1305)
        return GCRY_CIPHER_CHACHA20;
    if (strcmp(suite->family, "Camellia") == 0)
        return wide ? GCRY_CIPHER_CAMELLIA256 : GCRY_CIPHER_CAMELLIA128;
    return wide ? GCRY_CIPHER_AES256 : GCRY_CIPHER_AES128;
}

/* NULL on failure. Closing it wipes the key. */
static gcry_cipher_hd_t open_cipher(const struct suite *suite, const uint8_t *key)
{
    static const int modes[] = {[MODE_GCM] = GCRY_CIPHER_MODE_GCM,
                                [MODE_POLY1305] = GCRY_CIPHER_MODE_POLY1305,
                                [MODE_CCM] = GCRY_CIPHER_MODE_CCM,
                                [MODE_CBC] = GCRY_CIPHER_MODE_CBC};
    gcry_cipher_hd_t cipher;
    if (gcry.cipher_open(&cipher, algorithm_of(suite), modes[suite->mode], 0) != 0)
        return NULL;
    if (gcry.cipher_setkey(cipher, key, suite->key_size) == 0)
        return cipher;
    gcry.cipher_close(cipher);
    return NULL;
}

struct gnu_aead {
    struct aead base;
    const struct suite *suite;
    gcry_cipher_hd_t cipher;
};

struct aead *gnu_aead_new(const struct suite *suite, const uint8_t *key)
{
    struct gnu_aead *aead = malloc(sizeof *aead);
    if (!aead)
        return NULL;
    *aead = (struct gnu_aead){{&gnu_primitives}, suite, open_cipher(suite, key)};
    if (aead->cipher)
        return &aead->base;
    free(aead);
    return NULL;
}

void gnu_aead_free(struct aead *base)
{
    gcry.cipher_close(((struct gnu_aead *)base)->cipher);
    free(base);
}

static bool begin(const struct gnu_aead *aead, const uint8_t *nonce, struct bytes additional,
                  size_t text_size)
{
    uint64_t sizes[] = {text_size, additional.size, aead->suite->tag_size};
    return gcry.cipher_setiv(aead->cipher, nonce, SUITE_NONCE_SIZE) == 0 &&
           (aead->suite->mode != MODE_CCM ||
            gcry.cipher_ctl(aead->cipher, GCRYCTL_SET_CCM_LENGTHS, sizes, sizeof sizes) == 0) &&
           gcry.cipher_authenticate(aead->cipher, additional.data, additional.size) == 0;
}

bool gnu_aead_encrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                      struct bytes text, uint8_t *out)
{
    const struct gnu_aead *aead = (struct gnu_aead *)base;
    return begin(aead, nonce, additional, text.size) &&
           gcry.cipher_encrypt(aead->cipher, out, text.size, text.data, text.size) == 0 &&
           gcry.cipher_gettag(aead->cipher, out + text.size, aead->suite->tag_size) == 0;
}

bool gnu_aead_decrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                      struct span text)
{
    const struct gnu_aead *aead = (struct gnu_aead *)base;
    return begin(aead, nonce, additional, text.size) &&
           gcry.cipher_decrypt(aead->cipher, text.data, text.size, NULL, 0) == 0 &&
           gcry.cipher_checktag(aead->cipher, text.data + text.size, aead->suite->tag_size) == 0;
}

struct block_cipher *gnu_cbc_new(const struct suite *suite, const uint8_t *key)
{
    return (struct block_cipher *)open_cipher(suite, key);
}

void gnu_cbc_free(struct block_cipher *cipher)
{
    gcry.cipher_close((gcry_cipher_hd_t)cipher);
}

bool gnu_cbc_run(struct block_cipher *cipher, bool encrypting, const uint8_t *iv,
                 struct span blocks)
{
    gcry_cipher_hd_t handle = (gcry_cipher_hd_t)cipher;
    return gcry.cipher_setiv(handle, iv, SUITE_BLOCK_SIZE) == 0 &&
           (encrypting ? gcry.cipher_encrypt(handle, blocks.data, blocks.size, NULL, 0)
                       : gcry.cipher_decrypt(handle, blocks.data, blocks.size, NULL, 0)) == 0;
}
