/* A cookie is HMAC-SHA256 over the period's number, the addresses and the start of the hello. */
#include "dtlsvpn/dtls/cookie.h"

#include "hmac.h"
#include "library_ops.h"

#include "dtlsvpn/base/timers.h"

bool cookie_secret_init(struct cookie_secret *secret, enum library library,
                        const struct random_source *random)
{
    uint8_t key[SHA256_SIZE];
    random_fill(random, key, sizeof key);
    secret->mac = hmac_new(library, "SHA256", (struct bytes){key, sizeof key});
    explicit_bzero(key, sizeof key);
    return secret->mac != NULL;
}

void cookie_secret_wipe(struct cookie_secret *secret)
{
    hmac_free(secret->mac);
    secret->mac = NULL;
}

static bool compute(struct cookie_secret *secret, const struct client_hello *hello,
                    const struct flow *flow, uint64_t period, uint8_t cookie[COOKIE_SIZE])
{
    uint8_t mac[SHA256_SIZE];
    const struct bytes parts[] = {{(const uint8_t *)&period, sizeof period},
                                  {(const uint8_t *)flow, sizeof *flow},
                                  hello->before_cookie};
    if (!hmac_of(secret->mac, parts, COUNT_OF(parts), (struct span){mac, sizeof mac}))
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
            secret->mac->primitives->equal(expected, hello->cookie.data, COOKIE_SIZE))
            return true;
    }
    return false;
}
