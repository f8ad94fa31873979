/* Which keys go with which suites and libraries. */
#include "dtlsvpn/dtls/layer.h"

#include "library_ops.h"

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
    if (!suite_check_key(layer->suite, holder == HOLDER_CLIENT && layer->authorities, key, error))
        return false;
    if (layer_library(layer) == LIBRARY_OPENSSL || !key)
        return true;
    if (layer->identity.tpm_key)
        return fail_usage(error, "a key in a TPM needs a layer on OpenSSL; take 'gnutls:' off this "
                                 "end's suite");
    return !EVP_PKEY_is_a(key, "EC") || group_is_in(identity_curve(key), layer_library(layer)) ||
           fail_usage(error, "GnuTLS lacks the curve of this key; it has P-256, P-384 and P-521");
}

/* That of the layer's key exchange, if it can sign. */
static const struct group *signing_curve(const struct layer *layer)
{
    const struct group *group = layer->group;
    bool signs = group && group->nid != NID_X25519 && group->nid != NID_X448;
    return signs ? group : group_named("P-256");
}

bool layer_make_identity(const struct layer *layer, struct identity *identity, struct error *error)
{
    EVP_PKEY *model = layer->identity.key;
    enum authentication authentication =
        layer->suite ? layer->suite->authentication : AUTHENTICATION_ECDSA;
    enum library library = layer_library(layer);
    if (!library_load(library, error))
        return false;
    const struct library_ops *ops = library_ops(library);
    if (!ops->make_identity)
        return model ? identity_generate_like(identity, model, error)
                     : identity_generate_for(identity, authentication, signing_curve(layer), error);
    if (model)
        return ops->make_identity(identity,
                                  EVP_PKEY_is_a(model, "EC") ? identity_curve(model) : NULL,
                                  (unsigned)EVP_PKEY_get_bits(model), error);
    return ops->make_identity(identity,
                              authentication == AUTHENTICATION_ECDSA ? signing_curve(layer) : NULL,
                              IDENTITY_MODULUS_BITS, error);
}

void layer_free(struct layer *layer)
{
    identity_free(&layer->identity);
    free(layer->authorities);
    *layer = (struct layer){0};
}
