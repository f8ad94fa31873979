/* Which keys go with which suites. */
#include "dtlsvpn/dtls/layer.h"

#include <openssl/evp.h>
#include <stdlib.h>

#define CURVES "P-256, P-384, P-521 or a brainpool curve"

enum { BITS_MIN = 2048 };

static bool is_fit(const EVP_PKEY *key, enum authentication authentication)
{
    if (!key)
        return false;
    if (authentication == AUTHENTICATION_ECDSA)
        return EVP_PKEY_is_a(key, "EC") && identity_curve(key);
    return EVP_PKEY_is_a(key, authentication == AUTHENTICATION_RSA ? "RSA" : "DSA") &&
           EVP_PKEY_get_bits(key) >= BITS_MIN;
}

bool suite_check_key(const struct suite *suite, bool either, const EVP_PKEY *key,
                     struct error *error)
{
    suite = suite ?: suite_named(SUITE_DEFAULT);
    either &= suite->authentication != AUTHENTICATION_DSA;
    if (suite->authentication == AUTHENTICATION_PSK || is_fit(key, suite->authentication) ||
        (either && (is_fit(key, AUTHENTICATION_ECDSA) || is_fit(key, AUTHENTICATION_RSA))))
        return true;
    if (either)
        return fail_usage(
            error, "needs an ECDSA key on " CURVES ", or one for RSA of %d bits or more", BITS_MIN);
    if (suite->authentication == AUTHENTICATION_ECDSA)
        return fail_usage(error, "%s needs an ECDSA key on " CURVES, suite->name);
    return fail_usage(error, "%s needs a key for %s of %d bits or more", suite->name,
                      suite->authentication == AUTHENTICATION_RSA ? "RSA" : "DSA", BITS_MIN);
}

bool layer_check_key(const struct layer *layer, enum holder holder, const EVP_PKEY *key,
                     struct error *error)
{
    return suite_check_key(layer->suite, holder == HOLDER_CLIENT && layer->authorities, key, error);
}

void layer_free(struct layer *layer)
{
    identity_free(&layer->identity);
    free(layer->authorities);
    *layer = (struct layer){0};
}
