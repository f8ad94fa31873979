/* CBC and HMAC from libcrypto. The MAC is checked before anything is decrypted, so the padding
 * tells an attacker nothing. */
#include "dtlsvpn/dtls/cbc.h"

#include "hmac.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

enum { IVS_PER_DRAW = 32 }; /* a call of the generator costs more than a microsecond */

struct cbc {
    EVP_CIPHER_CTX *encryptor;
    EVP_CIPHER_CTX *decryptor;
    EVP_MAC_CTX *mac;
    size_t mac_size;
    size_t ivs_left;
    uint8_t ivs[IVS_PER_DRAW][SUITE_BLOCK_SIZE];
};

static EVP_CIPHER_CTX *new_cipher(const struct suite *suite, const uint8_t *key, bool encrypting)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, suite->cipher, NULL);
    EVP_CIPHER_CTX *context = cipher ? EVP_CIPHER_CTX_new() : NULL;
    if (context && !(EVP_CipherInit_ex2(context, cipher, key, NULL, encrypting, NULL) &&
                     EVP_CIPHER_CTX_set_padding(context, 0))) {
        EVP_CIPHER_CTX_free(context);
        context = NULL;
    }
    EVP_CIPHER_free(cipher);
    return context;
}

struct cbc *cbc_new(const struct suite *suite, const uint8_t *key, const uint8_t *mac_key)
{
    struct cbc *cbc = calloc(1, sizeof *cbc);
    if (!cbc)
        return NULL;
    cbc->encryptor = new_cipher(suite, key, true);
    cbc->decryptor = new_cipher(suite, key, false);
    cbc->mac = hmac_new(suite->digest, (struct bytes){mac_key, suite->tag_size});
    cbc->mac_size = suite->tag_size;
    if (cbc->encryptor && cbc->decryptor && cbc->mac)
        return cbc;
    cbc_free(cbc);
    return NULL;
}

void cbc_free(struct cbc *cbc)
{
    if (!cbc)
        return;
    EVP_CIPHER_CTX_free(cbc->encryptor);
    EVP_CIPHER_CTX_free(cbc->decryptor);
    EVP_MAC_CTX_free(cbc->mac);
    free(cbc);
}

/* Runs the cipher over what follows the IV. */
static bool run(EVP_CIPHER_CTX *cipher, struct span body)
{
    uint8_t *blocks = body.data + SUITE_BLOCK_SIZE;
    int size = (int)(body.size - SUITE_BLOCK_SIZE);
    int written;
    return EVP_CipherInit_ex2(cipher, NULL, NULL, body.data, -1, NULL) &&
           EVP_CipherUpdate(cipher, blocks, &written, blocks, size) && written == size;
}

static bool sign(struct cbc *cbc, struct bytes additional, struct span body, uint8_t *mac)
{
    const struct bytes parts[] = {additional, span_bytes(body)};
    return hmac_of(cbc->mac, parts, COUNT_OF(parts), (struct span){mac, cbc->mac_size});
}

bool cbc_encrypt(struct cbc *cbc, struct bytes additional, struct span text)
{
    if (cbc->ivs_left == 0 && RAND_bytes(cbc->ivs[0], sizeof cbc->ivs) == 1)
        cbc->ivs_left = IVS_PER_DRAW;
    if (cbc->ivs_left == 0)
        return false;
    struct span body = {text.data - SUITE_BLOCK_SIZE, cbc_encrypted_size(text.size)};
    size_t padding = body.size - SUITE_BLOCK_SIZE - text.size;
    memcpy(body.data, cbc->ivs[--cbc->ivs_left], SUITE_BLOCK_SIZE);
    memset(text.data + text.size, (int)padding - 1, padding);
    return run(cbc->encryptor, body) && sign(cbc, additional, body, body.data + body.size);
}

bool cbc_decrypt(struct cbc *cbc, struct bytes additional, struct span body, struct span *text)
{
    uint8_t mac[SUITE_MAC_MAX];
    if (body.size < cbc_encrypted_size(0) || body.size % SUITE_BLOCK_SIZE != 0 ||
        !sign(cbc, additional, body, mac) ||
        CRYPTO_memcmp(mac, body.data + body.size, cbc->mac_size) != 0 || !run(cbc->decryptor, body))
        return false;

    *text = (struct span){body.data + SUITE_BLOCK_SIZE, body.size - SUITE_BLOCK_SIZE};
    uint8_t filler = text->data[text->size - 1];
    for (size_t left = filler + 1U; left > 0; left--)
        if (text->size == 0 || text->data[--text->size] != filler)
            return false;
    return true;
}
