/* GnuTLS's generator, digests and key derivation. */
#include "state.h"

#include <stdlib.h>

static bool fill_random(struct span out)
{
    return gnu.rnd(GNUTLS_RND_KEY, out.data, out.size) == 0;
}

static bool equal(const void *a, const void *b, size_t size)
{
    return gnu.memcmp(a, b, size) == 0;
}

static bool sha256(const struct bytes *parts, size_t count, uint8_t *digest)
{
    gnutls_hash_hd_t hash;
    if (gnu.hash_init(&hash, GNUTLS_DIG_SHA256) < 0)
        return false;
    bool done = true;
    for (size_t i = 0; done && i < count; i++)
        done = gnu.hash(hash, parts[i].data, parts[i].size) == 0;
    gnu.hash_deinit(hash, digest);
    return done;
}

struct gnu_hmac {
    struct hmac base;
    gnutls_hmac_hd_t state;
    size_t size;
};

static struct hmac *new_hmac(const char *digest, struct bytes key)
{
    gnutls_mac_algorithm_t algorithm = gnu.mac_get_id(digest);
    struct gnu_hmac *hmac = malloc(sizeof *hmac);
    if (hmac && gnu.hmac_init(&hmac->state, algorithm, key.data, key.size) == 0) {
        hmac->base.primitives = &gnu_primitives;
        hmac->size = gnu.hmac_get_len(algorithm);
        return &hmac->base;
    }
    free(hmac);
    return NULL;
}

static void free_hmac(struct hmac *base)
{
    gnu.hmac_deinit(((struct gnu_hmac *)base)->state, NULL);
    free(base);
}

static bool run_hmac(struct hmac *base, const struct bytes *parts, size_t count, struct span mac)
{
    const struct gnu_hmac *hmac = (struct gnu_hmac *)base;
    if (mac.size < hmac->size)
        return false;
    bool done = true;
    for (size_t i = 0; done && i < count; i++)
        done = gnu.hmac(hmac->state, parts[i].data, parts[i].size) == 0;
    gnu.hmac_output(hmac->state, mac.data); /* and makes it ready for the next */
    return done;
}

/* P_hash. GnuTLS offers it only for the master secret of a session of its own. */
static bool prf(const char *digest, struct bytes secret, struct bytes seed, struct span out)
{
    struct hmac *hmac = new_hmac(digest, secret);
    if (!hmac)
        return false;
    uint8_t a[SUITE_MAC_MAX], block[SUITE_MAC_MAX];
    size_t size = ((struct gnu_hmac *)hmac)->size;
    const struct bytes parts[] = {{a, size}, seed};
    bool done = true;
    for (size_t at = 0; done && at < out.size; at += size) {
        done = run_hmac(hmac, at == 0 ? &seed : parts, 1, (struct span){a, sizeof a}) &&
               run_hmac(hmac, parts, COUNT_OF(parts), (struct span){block, sizeof block});
        if (done)
            memcpy(out.data + at, block, MIN(size, out.size - at));
    }
    explicit_bzero(a, sizeof a);
    explicit_bzero(block, sizeof block);
    free_hmac(hmac);
    return done;
}

static bool hkdf(struct bytes salt, struct bytes key, struct bytes info, struct span out)
{
    uint8_t extracted[32];
    const gnutls_datum_t salt_datum = gnu_datum(salt), key_datum = gnu_datum(key),
                         info_datum = gnu_datum(info);
    bool done = gnu.hkdf_extract(GNUTLS_MAC_SHA256, &key_datum, &salt_datum, extracted) == 0 &&
                gnu.hkdf_expand(GNUTLS_MAC_SHA256, &(gnutls_datum_t){extracted, sizeof extracted},
                                &info_datum, out.data, out.size) == 0;
    explicit_bzero(extracted, sizeof extracted);
    return done;
}

const struct primitives gnu_primitives = {
    .random = fill_random,
    .equal = equal,
    .sha256 = sha256,
    .prf = prf,
    .hkdf = hkdf,
    .hmac_new = new_hmac,
    .hmac_of = run_hmac,
    .hmac_free = free_hmac,
    .aead_new = gnu_aead_new,
    .aead_encrypt = gnu_aead_encrypt,
    .aead_decrypt = gnu_aead_decrypt,
    .aead_free = gnu_aead_free,
    .cbc_new = gnu_cbc_new,
    .cbc_run = gnu_cbc_run,
    .cbc_free = gnu_cbc_free,
};
