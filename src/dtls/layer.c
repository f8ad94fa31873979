/* Which keys go with which suites. */
#include "dtlsvpn/dtls/layer.h"

#include <openssl/evp.h>
#include <stdlib.h>

enum { BITS_MIN = 2048 };

bool layer_check_key(const struct suite *suite, const EVP_PKEY *key, struct error *error)
{
    if (suite->authentication == AUTHENTICATION_ECDSA)
        return (key && EVP_PKEY_is_a(key, "EC") && identity_curve(key)) ||
               fail_usage(error,
                          "%s needs an ECDSA key on P-256, P-384, P-521 or a brainpool curve",
                          suite->name);
    const char *type = suite->authentication == AUTHENTICATION_RSA ? "RSA" : "DSA";
    return suite->authentication == AUTHENTICATION_PSK ||
           (key && EVP_PKEY_is_a(key, type) && EVP_PKEY_get_bits(key) >= BITS_MIN) ||
           fail_usage(error, "%s needs a key for %s of %d bits or more", suite->name, type,
                      BITS_MIN);
}

void layer_free(struct layer *layer)
{
    identity_free(&layer->identity);
    free(layer->authorities);
    *layer = (struct layer){0};
}
