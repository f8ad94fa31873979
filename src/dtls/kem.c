/* Asks for the KEM by its name, so that one build has it wherever the host's OpenSSL does. */
#include "kem.h"

#include "dtlsvpn/dtls/post_quantum.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>

static const char algorithm[] = "X25519MLKEM768";

bool post_quantum_has_ml_kem(void)
{
    EVP_KEM *kem = EVP_KEM_fetch(NULL, algorithm, NULL);
    bool found = kem != NULL;
    EVP_KEM_free(kem);
    ERR_clear_error();
    return found;
}

EVP_PKEY *kem_generate(uint8_t public_key[KEM_PUBLIC_KEY_SIZE])
{
    EVP_PKEY *key = NULL;
    size_t size = 0;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, algorithm, NULL);
    bool done = maker && EVP_PKEY_keygen_init(maker) > 0 && EVP_PKEY_generate(maker, &key) > 0 &&
                EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, public_key,
                                                KEM_PUBLIC_KEY_SIZE, &size) &&
                size == KEM_PUBLIC_KEY_SIZE;
    EVP_PKEY_CTX_free(maker);
    if (done)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

bool kem_encapsulate(struct bytes public_key, uint8_t ciphertext[KEM_CIPHERTEXT_SIZE],
                     uint8_t secret[KEM_SECRET_SIZE])
{
    size_t ciphertext_size = KEM_CIPHERTEXT_SIZE, secret_size = KEM_SECRET_SIZE;
    EVP_PKEY *key =
        EVP_PKEY_new_raw_public_key_ex(NULL, algorithm, NULL, public_key.data, public_key.size);
    EVP_PKEY_CTX *context = key ? EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL) : NULL;
    bool done =
        context && EVP_PKEY_encapsulate_init(context, NULL) > 0 &&
        EVP_PKEY_encapsulate(context, ciphertext, &ciphertext_size, secret, &secret_size) > 0;
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
    return done && ciphertext_size == KEM_CIPHERTEXT_SIZE && secret_size == KEM_SECRET_SIZE;
}

bool kem_decapsulate(EVP_PKEY *key, struct bytes ciphertext, uint8_t secret[KEM_SECRET_SIZE])
{
    size_t size = KEM_SECRET_SIZE;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    bool done = context && EVP_PKEY_decapsulate_init(context, NULL) > 0 &&
                EVP_PKEY_decapsulate(context, secret, &size, ciphertext.data, ciphertext.size) > 0;
    EVP_PKEY_CTX_free(context);
    return done && size == KEM_SECRET_SIZE;
}
