/* CBC and HMAC from the suite's library. The MAC is checked before anything is decrypted, so the
 * padding tells an attacker nothing. */
#include "dtlsvpn/dtls/cbc.h"

#include "hmac.h"
#include "library_ops.h"

#include <stdlib.h>
#include <string.h>

enum { IVS_PER_DRAW = 32 }; /* a call of the generator costs more than a microsecond */

struct cbc {
    const struct primitives *primitives;
    struct block_cipher *cipher;
    struct hmac *mac;
    size_t mac_size;
    size_t ivs_left;
    uint8_t ivs[IVS_PER_DRAW][SUITE_BLOCK_SIZE];
};

struct cbc *cbc_new(const struct suite *suite, const uint8_t *key, const uint8_t *mac_key)
{
    struct cbc *cbc = calloc(1, sizeof *cbc);
    if (!cbc)
        return NULL;
    cbc->primitives = library_primitives(suite->library);
    cbc->cipher = cbc->primitives->cbc_new(suite, key);
    cbc->mac = hmac_new(suite->library, suite->digest, (struct bytes){mac_key, suite->tag_size});
    cbc->mac_size = suite->tag_size;
    if (cbc->cipher && cbc->mac)
        return cbc;
    cbc_free(cbc);
    return NULL;
}

void cbc_free(struct cbc *cbc)
{
    if (!cbc)
        return;
    if (cbc->cipher)
        cbc->primitives->cbc_free(cbc->cipher);
    hmac_free(cbc->mac);
    free(cbc);
}

/* Runs the cipher over what follows the IV. */
static bool run(struct cbc *cbc, bool encrypting, struct span body)
{
    struct span blocks = {body.data + SUITE_BLOCK_SIZE, body.size - SUITE_BLOCK_SIZE};
    return cbc->primitives->cbc_run(cbc->cipher, encrypting, body.data, blocks);
}

static bool sign(struct cbc *cbc, struct bytes additional, struct span body, uint8_t *mac)
{
    const struct bytes parts[] = {additional, span_bytes(body)};
    return hmac_of(cbc->mac, parts, COUNT_OF(parts), (struct span){mac, cbc->mac_size});
}

bool cbc_encrypt(struct cbc *cbc, struct bytes additional, struct span text)
{
    if (cbc->ivs_left == 0 &&
        cbc->primitives->random((struct span){(uint8_t *)cbc->ivs, sizeof cbc->ivs}))
        cbc->ivs_left = IVS_PER_DRAW;
    if (cbc->ivs_left == 0)
        return false;
    struct span body = {text.data - SUITE_BLOCK_SIZE, cbc_encrypted_size(text.size)};
    size_t padding = body.size - SUITE_BLOCK_SIZE - text.size;
    memcpy(body.data, cbc->ivs[--cbc->ivs_left], SUITE_BLOCK_SIZE);
    memset(text.data + text.size, (int)padding - 1, padding);
    return run(cbc, true, body) && sign(cbc, additional, body, body.data + body.size);
}

bool cbc_decrypt(struct cbc *cbc, struct bytes additional, struct span body, struct span *text)
{
    uint8_t mac[SUITE_MAC_MAX];
    if (body.size < cbc_encrypted_size(0) || body.size % SUITE_BLOCK_SIZE != 0 ||
        !sign(cbc, additional, body, mac) ||
        !cbc->primitives->equal(mac, body.data + body.size, cbc->mac_size) ||
        !run(cbc, false, body))
        return false;

    *text = (struct span){body.data + SUITE_BLOCK_SIZE, body.size - SUITE_BLOCK_SIZE};
    uint8_t filler = text->data[text->size - 1];
    for (size_t left = filler + 1U; left > 0; left--)
        if (text->size == 0 || text->data[--text->size] != filler)
            return false;
    return true;
}
