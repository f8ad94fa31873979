/* scrypt, HKDF, key wrap and AES-GCM through EVP. */
#include "cipher.h"

#include <assert.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <string.h>

bool cipher_stretch(struct bytes passphrase, const uint8_t salt[SEAL_SALT_SIZE],
                    struct scrypt_cost cost, struct seal_key *key, struct error *error)
{
    uint64_t n = UINT64_C(1) << cost.log_n;
    bool done = EVP_PBE_scrypt((const char *)passphrase.data, passphrase.size, salt, SEAL_SALT_SIZE,
                               n, cost.r, cost.p, SIZE_MAX, key->bytes, sizeof key->bytes);
    ERR_clear_error();
    return done || fail(error, "scrypt failed; it needs %ju MiB of free memory",
                        (uintmax_t)(128 * n * cost.r >> 20));
}

bool cipher_derive(struct bytes secret, const uint8_t salt[SEAL_SALT_SIZE], const char *purpose,
                   struct seal_key *key, struct error *error)
{
    char digest[] = "SHA256";
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret.data, secret.size),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt, SEAL_SALT_SIZE),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)purpose, strlen(purpose)),
        OSSL_PARAM_END};
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *context = kdf ? EVP_KDF_CTX_new(kdf) : NULL;
    bool done = context && EVP_KDF_derive(context, key->bytes, sizeof key->bytes, parameters) > 0;
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(kdf);
    return done || fail(error, "OpenSSL cannot derive a key");
}

static bool run_wrap(const struct seal_key *lock, bool wrapping, struct bytes in, struct span out)
{
    assert(in.size <= sizeof(struct key_wrap) && out.size <= sizeof(struct key_wrap));
    uint8_t result[2 * sizeof(struct key_wrap)]; /* EVP wants a block to spare */
    int size = 0;
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    bool done = context &&
                EVP_CipherInit_ex(context, EVP_aes_256_wrap(), NULL, lock->bytes, NULL, wrapping) &&
                EVP_CipherUpdate(context, result, &size, in.data, (int)in.size) > 0 &&
                size == (int)out.size;
    if (done)
        memcpy(out.data, result, out.size);
    explicit_bzero(result, sizeof result);
    EVP_CIPHER_CTX_free(context);
    ERR_clear_error();
    return done;
}

bool cipher_wrap(const struct seal_key *lock, const struct seal_key *key, struct key_wrap *wrap)
{
    return run_wrap(lock, true, (struct bytes){key->bytes, sizeof key->bytes},
                    (struct span){wrap->bytes, sizeof wrap->bytes});
}

bool cipher_unwrap(const struct seal_key *lock, const struct key_wrap *wrap, struct seal_key *key)
{
    return run_wrap(lock, false, (struct bytes){wrap->bytes, sizeof wrap->bytes},
                    (struct span){key->bytes, sizeof key->bytes});
}

static bool run_gcm(const struct seal_key *key, const uint8_t *nonce, bool encrypting,
                    struct bytes header, struct bytes in, uint8_t *out, uint8_t *tag)
{
    int size;
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    bool done =
        context &&
        EVP_CipherInit_ex(context, EVP_aes_256_gcm(), NULL, key->bytes, nonce, encrypting) &&
        EVP_CipherUpdate(context, NULL, &size, header.data, (int)header.size) &&
        EVP_CipherUpdate(context, out, &size, in.data, (int)in.size) &&
        (encrypting || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, SEAL_TAG_SIZE, tag)) &&
        EVP_CipherFinal_ex(context, out + size, &size) > 0 &&
        (!encrypting || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, SEAL_TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(context);
    ERR_clear_error();
    return done;
}

bool cipher_encrypt(const struct seal_key *key, const uint8_t nonce[SEAL_NONCE_SIZE],
                    struct bytes header, struct bytes content, uint8_t *ciphertext)
{
    return run_gcm(key, nonce, true, header, content, ciphertext, ciphertext + content.size);
}

bool cipher_decrypt(const struct seal_key *key, const uint8_t nonce[SEAL_NONCE_SIZE],
                    struct bytes header, struct bytes ciphertext, uint8_t *content)
{
    assert(ciphertext.size >= SEAL_TAG_SIZE);
    uint8_t tag[SEAL_TAG_SIZE];
    ciphertext.size -= sizeof tag;
    memcpy(tag, ciphertext.data + ciphertext.size, sizeof tag);
    return run_gcm(key, nonce, false, header, ciphertext, content, tag);
}
