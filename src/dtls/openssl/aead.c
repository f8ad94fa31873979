/* Calls a cipher through its provider's dispatch table, as provider-cipher(7) describes.
 *
 * EVP makes the very same calls, but in OpenSSL 3.0 it looks up the key and nonce lengths by name
 * for every record, which costs nearly as much as AES-GCM on a full packet. */
#include "library.h"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <stdlib.h>
#include <string.h>

struct openssl_aead {
    struct aead base;
    void *state;
    const struct suite *suite;
    /* CCM sets its key up for one direction, which is known only at the first record. */
    enum { UNKEYED, ENCRYPTING, DECRYPTING } direction;
    uint8_t key[SUITE_KEY_MAX];
    EVP_CIPHER *cipher; /* keeps the provider loaded */
    OSSL_FUNC_cipher_newctx_fn *new_state;
    OSSL_FUNC_cipher_freectx_fn *free_state;
    OSSL_FUNC_cipher_encrypt_init_fn *encrypt_init;
    OSSL_FUNC_cipher_decrypt_init_fn *decrypt_init;
    OSSL_FUNC_cipher_update_fn *update;
    OSSL_FUNC_cipher_final_fn *finish;
    OSSL_FUNC_cipher_get_ctx_params_fn *get_parameters;
};

/* An algorithm's names are separated by colons, and a cipher that is fetched has the first. */
static bool implements(const OSSL_ALGORITHM *algorithm, const EVP_CIPHER *cipher)
{
    const char *name = EVP_CIPHER_get0_name(cipher), *names = algorithm->algorithm_names;
    size_t size = strlen(name);
    return strncmp(names, name, size) == 0 && (names[size] == ':' || names[size] == '\0');
}

static void take_functions(struct openssl_aead *aead, const OSSL_DISPATCH *entry)
{
    for (; entry->function_id != 0; entry++) {
        if (entry->function_id == OSSL_FUNC_CIPHER_NEWCTX)
            aead->new_state = OSSL_FUNC_cipher_newctx(entry);
        else if (entry->function_id == OSSL_FUNC_CIPHER_FREECTX)
            aead->free_state = OSSL_FUNC_cipher_freectx(entry);
        else if (entry->function_id == OSSL_FUNC_CIPHER_ENCRYPT_INIT)
            aead->encrypt_init = OSSL_FUNC_cipher_encrypt_init(entry);
        else if (entry->function_id == OSSL_FUNC_CIPHER_DECRYPT_INIT)
            aead->decrypt_init = OSSL_FUNC_cipher_decrypt_init(entry);
        else if (entry->function_id == OSSL_FUNC_CIPHER_UPDATE)
            aead->update = OSSL_FUNC_cipher_update(entry);
        else if (entry->function_id == OSSL_FUNC_CIPHER_FINAL)
            aead->finish = OSSL_FUNC_cipher_final(entry);
        else if (entry->function_id == OSSL_FUNC_CIPHER_GET_CTX_PARAMS)
            aead->get_parameters = OSSL_FUNC_cipher_get_ctx_params(entry);
    }
}

static bool find_functions(struct openssl_aead *aead, const OSSL_PROVIDER *provider)
{
    int no_cache;
    const OSSL_ALGORITHM *all = OSSL_PROVIDER_query_operation(provider, OSSL_OP_CIPHER, &no_cache);
    const OSSL_ALGORITHM *algorithm = all;
    while (algorithm && algorithm->algorithm_names && !implements(algorithm, aead->cipher))
        algorithm++;
    if (algorithm && algorithm->algorithm_names)
        take_functions(aead, algorithm->implementation);
    OSSL_PROVIDER_unquery_operation(provider, OSSL_OP_CIPHER, all);
    return aead->new_state && aead->free_state && aead->encrypt_init && aead->decrypt_init &&
           aead->update && aead->finish && aead->get_parameters;
}

static bool set_ccm_sizes(struct openssl_aead *aead)
{
    size_t nonce_size = SUITE_NONCE_SIZE;
    OSSL_PARAM sizes[] = {
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_AEAD_IVLEN, &nonce_size),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, NULL, aead->suite->tag_size),
        OSSL_PARAM_END};
    return aead->encrypt_init(aead->state, NULL, 0, NULL, 0, sizes);
}

void openssl_aead_free(struct aead *base)
{
    struct openssl_aead *aead = (struct openssl_aead *)base;
    if (aead->state)
        aead->free_state(aead->state);
    EVP_CIPHER_free(aead->cipher);
    OPENSSL_cleanse(aead->key, sizeof aead->key);
    free(aead);
}

struct aead *openssl_aead_new(const struct suite *suite, const uint8_t *key)
{
    struct openssl_aead *aead = calloc(1, sizeof *aead);
    if (!aead)
        return NULL;
    aead->base.primitives = &openssl_primitives;
    aead->suite = suite;
    memcpy(aead->key, key, suite->key_size);
    aead->cipher = EVP_CIPHER_fetch(NULL, suite->cipher, NULL);
    const OSSL_PROVIDER *provider = aead->cipher ? EVP_CIPHER_get0_provider(aead->cipher) : NULL;
    if (provider && find_functions(aead, provider))
        aead->state = aead->new_state(OSSL_PROVIDER_get0_provider_ctx(provider));
    if (aead->state && (suite->mode != MODE_CCM || set_ccm_sizes(aead)))
        return &aead->base;
    openssl_aead_free(&aead->base);
    return NULL;
}

const uint8_t *openssl_aead_key(const struct aead *base)
{
    return ((const struct openssl_aead *)base)->key;
}

static bool run(struct openssl_aead *aead, struct bytes additional, struct bytes text, uint8_t *out)
{
    size_t written;
    if (aead->suite->mode == MODE_CCM && /* it must know the length first */
        !aead->update(aead->state, NULL, &written, text.size, NULL, text.size))
        return false;
    return aead->update(aead->state, NULL, &written, additional.size, additional.data,
                        additional.size) &&
           aead->update(aead->state, out, &written, text.size, text.data, text.size) &&
           aead->finish(aead->state, out + text.size, &written, 0);
}

bool openssl_aead_encrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                          struct bytes text, uint8_t *out)
{
    struct openssl_aead *aead = (struct openssl_aead *)base;
    OSSL_PARAM tag[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, out + text.size, aead->suite->tag_size),
        OSSL_PARAM_END};
    const uint8_t *key = aead->direction == ENCRYPTING ? NULL : aead->key;
    aead->direction = ENCRYPTING;
    return aead->encrypt_init(aead->state, key, key ? aead->suite->key_size : 0, nonce,
                              SUITE_NONCE_SIZE, NULL) &&
           run(aead, additional, text, out) && aead->get_parameters(aead->state, tag);
}

bool openssl_aead_decrypt(struct aead *base, const uint8_t *nonce, struct bytes additional,
                          struct span text)
{
    struct openssl_aead *aead = (struct openssl_aead *)base;
    OSSL_PARAM tag[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, text.data + text.size,
                                                aead->suite->tag_size),
                        OSSL_PARAM_END};
    const uint8_t *key = aead->direction == DECRYPTING ? NULL : aead->key;
    aead->direction = DECRYPTING;
    return aead->decrypt_init(aead->state, key, key ? aead->suite->key_size : 0, nonce,
                              SUITE_NONCE_SIZE, tag) &&
           run(aead, additional, span_bytes(text), text.data);
}
