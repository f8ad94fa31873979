/* EVP_MAC, without its parameters. */
#include "hmac.h"

#include <openssl/core_names.h>

EVP_MAC_CTX *hmac_new(const char *digest, struct bytes key)
{
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)digest, 0), OSSL_PARAM_END};
    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *hmac = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;
    EVP_MAC_free(algorithm);
    if (hmac && EVP_MAC_init(hmac, key.data, key.size, parameters))
        return hmac;
    EVP_MAC_CTX_free(hmac);
    return NULL;
}

bool hmac_of(EVP_MAC_CTX *hmac, const struct bytes *parts, size_t count, struct span mac)
{
    bool done = EVP_MAC_init(hmac, NULL, 0, NULL);
    for (size_t i = 0; done && i < count; i++)
        done = EVP_MAC_update(hmac, parts[i].data, parts[i].size);
    size_t size;
    return done && EVP_MAC_final(hmac, mac.data, &size, mac.size);
}
