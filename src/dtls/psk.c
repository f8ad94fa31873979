/* Salts pre-shared keys with their layer's HMAC. */
#include "dtlsvpn/dtls/psk.h"

#include "hmac.h"

#include <string.h>

static bool extract(enum library library, const struct pin *salt, const struct pin *key,
                    struct pin *out)
{
    struct pin result = {0};
    bool done = hmac_sha256(library, (struct bytes){salt->bytes, sizeof salt->bytes},
                            (struct bytes){key->bytes, sizeof key->bytes}, result.bytes);
    *out = result;
    explicit_bzero(&result, sizeof result);
    return done;
}

bool psk_salted(enum library library, const struct pin *psk, const struct pin *salt,
                struct pin *salted)
{
    if (pin_is_set(salt))
        return extract(library, salt, psk, salted);
    *salted = *psk;
    return true;
}

bool psk_salt_for_client(enum library library, const struct pin *psk, const struct pin *server_salt,
                         struct pin *salt)
{
    if (pin_is_set(server_salt))
        return extract(library, server_salt, psk, salt);
    *salt = (struct pin){0};
    return true;
}
