/* Salts pre-shared keys with libcrypto's HMAC. */
#include "dtlsvpn/dtls/psk.h"

#include <openssl/hmac.h>
#include <string.h>

static bool extract(const struct pin *salt, const struct pin *key, struct pin *out)
{
    struct pin result;
    bool done = HMAC(EVP_sha256(), salt->bytes, sizeof salt->bytes, key->bytes, sizeof key->bytes,
                     result.bytes, NULL) != NULL;
    *out = result;
    explicit_bzero(&result, sizeof result);
    return done;
}

bool psk_salted(const struct pin *psk, const struct pin *salt, struct pin *salted)
{
    if (pin_is_set(salt))
        return extract(salt, psk, salted);
    *salted = *psk;
    return true;
}

bool psk_salt_for_client(const struct pin *psk, const struct pin *server_salt, struct pin *salt)
{
    if (pin_is_set(server_salt))
        return extract(server_salt, psk, salt);
    *salt = (struct pin){0};
    return true;
}
