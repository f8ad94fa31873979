/* A cookie is HMAC-SHA256 over the period's number, the addresses and the start of the hello. */
#include "dtlsvpn/dtls/cookie.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

bool cookie_secret_init(struct cookie_secret *secret, const struct random_source *random)
{
    char digest[] = "SHA256";
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                               OSSL_PARAM_END};
    uint8_t key[32];
    random_fill(random, key, sizeof key);
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    secret->mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    bool done = secret->mac && EVP_MAC_init(secret->mac, key, sizeof key, parameters);
    EVP_MAC_free(hmac);
    OPENSSL_cleanse(key, sizeof key);
    return done;
}

void cookie_secret_wipe(struct cookie_secret *secret)
{
    EVP_MAC_CTX_free(secret->mac);
    secret->mac = NULL;
}

static bool compute(struct cookie_secret *secret, const struct client_hello *hello,
                    const struct flow *flow, uint64_t period, uint8_t cookie[COOKIE_SIZE])
{
    uint8_t mac[EVP_MAX_MD_SIZE];
    size_t size;
    if (!EVP_MAC_init(secret->mac, NULL, 0, NULL) ||
        !EVP_MAC_update(secret->mac, (const uint8_t *)&period, sizeof period) ||
        !EVP_MAC_update(secret->mac, (const uint8_t *)flow, sizeof *flow) ||
        !EVP_MAC_update(secret->mac, hello->before_cookie.data, hello->before_cookie.size) ||
        !EVP_MAC_final(secret->mac, mac, &size, sizeof mac))
        return false;
    memcpy(cookie, mac, COOKIE_SIZE);
    return true;
}

bool cookie_make(struct cookie_secret *secret, const struct client_hello *hello,
                 const struct flow *flow, usec_t now, uint8_t cookie[COOKIE_SIZE])
{
    return compute(secret, hello, flow, now / COOKIE_PERIOD, cookie);
}

bool cookie_is_valid(struct cookie_secret *secret, const struct client_hello *hello,
                     const struct flow *flow, usec_t now)
{
    for (uint64_t age = 0; age < 2 && hello->cookie.size == COOKIE_SIZE; age++) {
        uint8_t expected[COOKIE_SIZE];
        if (compute(secret, hello, flow, now / COOKIE_PERIOD - age, expected) &&
            CRYPTO_memcmp(expected, hello->cookie.data, COOKIE_SIZE) == 0)
            return true;
    }
    return false;
}
