/* libcrypto's generator, digests, key derivation and CBC. */
#include "library.h"

#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <stdlib.h>

static bool fill_random(struct span out)
{
    return RAND_bytes_ex(NULL, out.data, out.size, 0) == 1;
}

static bool equal(const void *a, const void *b, size_t size)
{
    return CRYPTO_memcmp(a, b, size) == 0;
}

static bool sha256(const struct bytes *parts, size_t count, uint8_t *digest)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool done = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (size_t i = 0; done && i < count; i++)
        done = EVP_DigestUpdate(hash, parts[i].data, parts[i].size);
    done = done && EVP_DigestFinal_ex(hash, digest, NULL);
    EVP_MD_CTX_free(hash);
    return done;
}

static OSSL_PARAM digest_parameter(const char *digest)
{
    return OSSL_PARAM_construct_utf8_string(OSSL_ALG_PARAM_DIGEST, (char *)digest, 0);
}

static OSSL_PARAM bytes_parameter(const char *name, struct bytes bytes)
{
    return OSSL_PARAM_construct_octet_string(name, (void *)bytes.data, bytes.size);
}

static bool derive(const char *name, const OSSL_PARAM *parameters, struct span out)
{
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, name, NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
    bool done = context && EVP_KDF_derive(context, out.data, out.size, parameters) > 0;
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(kdf);
    return done;
}

static bool prf(const char *digest, struct bytes secret, struct bytes seed, struct span out)
{
    OSSL_PARAM parameters[] = {digest_parameter(digest),
                               bytes_parameter(OSSL_KDF_PARAM_SECRET, secret),
                               bytes_parameter(OSSL_KDF_PARAM_SEED, seed), OSSL_PARAM_END};
    return derive(OSSL_KDF_NAME_TLS1_PRF, parameters, out);
}

static bool hkdf(struct bytes salt, struct bytes key, struct bytes info, struct span out)
{
    OSSL_PARAM parameters[] = {digest_parameter("SHA256"),
                               bytes_parameter(OSSL_KDF_PARAM_SALT, salt),
                               bytes_parameter(OSSL_KDF_PARAM_KEY, key),
                               bytes_parameter(OSSL_KDF_PARAM_INFO, info), OSSL_PARAM_END};
    return derive(OSSL_KDF_NAME_HKDF, parameters, out);
}

struct openssl_hmac {
    struct hmac base;
    EVP_MAC_CTX *state;
};

static void free_hmac(struct hmac *base)
{
    EVP_MAC_CTX_free(((struct openssl_hmac *)base)->state);
    free(base);
}

static struct hmac *new_hmac(const char *digest, struct bytes key)
{
    struct openssl_hmac *hmac = malloc(sizeof *hmac);
    if (!hmac)
        return NULL;
    OSSL_PARAM parameters[] = {digest_parameter(digest), OSSL_PARAM_END};
    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    *hmac =
        (struct openssl_hmac){{&openssl_primitives}, algorithm ? EVP_MAC_CTX_new(algorithm) : NULL};
    EVP_MAC_free(algorithm);
    if (hmac->state && EVP_MAC_init(hmac->state, key.data, key.size, parameters))
        return &hmac->base;
    free_hmac(&hmac->base);
    return NULL;
}

static bool run_hmac(struct hmac *base, const struct bytes *parts, size_t count, struct span mac)
{
    EVP_MAC_CTX *state = ((struct openssl_hmac *)base)->state;
    bool done = EVP_MAC_init(state, NULL, 0, NULL);
    for (size_t i = 0; done && i < count; i++)
        done = EVP_MAC_update(state, parts[i].data, parts[i].size);
    size_t size;
    return done && EVP_MAC_final(state, mac.data, &size, mac.size);
}

struct block_cipher {
    EVP_CIPHER_CTX *encryptor;
    EVP_CIPHER_CTX *decryptor;
};

static EVP_CIPHER_CTX *new_direction(const struct suite *suite, const uint8_t *key, bool encrypting)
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

static void free_cbc(struct block_cipher *cipher)
{
    EVP_CIPHER_CTX_free(cipher->encryptor);
    EVP_CIPHER_CTX_free(cipher->decryptor);
    free(cipher);
}

static struct block_cipher *new_cbc(const struct suite *suite, const uint8_t *key)
{
    struct block_cipher *cipher = malloc(sizeof *cipher);
    if (!cipher)
        return NULL;
    *cipher =
        (struct block_cipher){new_direction(suite, key, true), new_direction(suite, key, false)};
    if (cipher->encryptor && cipher->decryptor)
        return cipher;
    free_cbc(cipher);
    return NULL;
}

static bool run_cbc(struct block_cipher *cipher, bool encrypting, const uint8_t *iv,
                    struct span blocks)
{
    EVP_CIPHER_CTX *context = encrypting ? cipher->encryptor : cipher->decryptor;
    int size = (int)blocks.size, written;
    return EVP_CipherInit_ex2(context, NULL, NULL, iv, -1, NULL) &&
           EVP_CipherUpdate(context, blocks.data, &written, blocks.data, size) && written == size;
}

const struct primitives openssl_primitives = {
    .random = fill_random,
    .equal = equal,
    .sha256 = sha256,
    .prf = prf,
    .hkdf = hkdf,
    .hmac_new = new_hmac,
    .hmac_of = run_hmac,
    .hmac_free = free_hmac,
    .aead_new = openssl_aead_new,
    .aead_encrypt = openssl_aead_encrypt,
    .aead_decrypt = openssl_aead_decrypt,
    .aead_free = openssl_aead_free,
    .cbc_new = new_cbc,
    .cbc_run = run_cbc,
    .cbc_free = free_cbc,
};
