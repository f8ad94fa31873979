/* Has GnuTLS make a key, or take one over from the files. Keys pass between libraries as PEM. */
#include "state.h"

#include <stdlib.h>

static int import(struct gnu_identity *identity, const char *pem)
{
    gnutls_datum_t text = gnu_datum((struct bytes){(const uint8_t *)pem, strlen(pem)});
    unsigned count = GNU_CHAIN_MAX;
    int result = gnu.pcert_list_import_x509_raw(identity->chain, &count, &text, GNUTLS_X509_FMT_PEM,
                                                GNUTLS_X509_CRT_LIST_IMPORT_FAIL_IF_EXCEED);
    if (result < 0)
        return result;
    identity->count = count;
    return gnu.privkey_init(&identity->key)
               ?: gnu.privkey_import_x509_raw(identity->key, &text, GNUTLS_X509_FMT_PEM, NULL, 0);
}

struct gnu_identity *gnu_identity_new(const struct identity *source, struct error *error)
{
    struct gnu_identity *identity = calloc(1, sizeof *identity);
    char *pem = identity_to_pem(source);
    int result = identity && pem ? import(identity, pem) : GNUTLS_E_MEMORY_ERROR;
    identity_free_pem(pem);
    gnu_identity_hold(identity);
    if (result == 0)
        return identity;
    gnu_identity_release(identity);
    error_set(error, EXIT_FAILURE, "GnuTLS cannot use the key or its certificate: %s",
              gnu.strerror(result));
    return NULL;
}

struct gnu_identity *gnu_identity_hold(struct gnu_identity *identity)
{
    if (identity)
        atomic_fetch_add(&identity->users, 1);
    return identity;
}

void gnu_identity_release(struct gnu_identity *identity)
{
    if (!identity || atomic_fetch_sub(&identity->users, 1) > 1)
        return;
    for (unsigned i = 0; i < identity->count; i++)
        gnu.pcert_deinit(&identity->chain[i]);
    gnu.privkey_deinit(identity->key);
    free(identity);
}

/* The same form as identity_generate() gives. An expiry of -1 means that there is none. */
static int self_sign(gnutls_x509_crt_t certificate, gnutls_x509_privkey_t key)
{
    int result = gnu.x509_crt_set_version(certificate, 3);
    result = result ?: gnu.x509_crt_set_serial(certificate, &(uint8_t){1}, 1);
    result = result ?: gnu.x509_crt_set_activation_time(certificate, 0);
    result = result ?: gnu.x509_crt_set_expiration_time(certificate, -1);
    result = result ?: gnu.x509_crt_set_dn(certificate, "CN=-", NULL);
    result = result ?: gnu.x509_crt_set_key(certificate, key);
    return result ?: gnu.x509_crt_sign2(certificate, certificate, key, GNUTLS_DIG_SHA256, 0);
}

bool gnu_make_identity(struct identity *identity, const struct group *curve, unsigned rsa_bits,
                       struct error *error)
{
    gnutls_x509_privkey_t key = NULL;
    gnutls_x509_crt_t certificate = NULL;
    uint8_t certificate_pem[IDENTITY_PEM_MAX], key_pem[IDENTITY_PEM_MAX];
    size_t certificate_size = sizeof certificate_pem, key_size = sizeof key_pem;
    int result = gnu.x509_privkey_init(&key) ?: gnu.x509_crt_init(&certificate);
    if (result == 0)
        result = curve ? gnu.x509_privkey_generate(key, GNUTLS_PK_ECDSA,
                                                   GNUTLS_CURVE_TO_BITS(gnu_group(curve)), 0)
                       : gnu.x509_privkey_generate(key, GNUTLS_PK_RSA, rsa_bits, 0);
    result = result ?: self_sign(certificate, key);
    if (result == 0)
        result = gnu.x509_crt_export(certificate, GNUTLS_X509_FMT_PEM, certificate_pem,
                                     &certificate_size);
    result = result ?: gnu.x509_privkey_export(key, GNUTLS_X509_FMT_PEM, key_pem, &key_size);
    gnu.x509_crt_deinit(certificate);
    gnu.x509_privkey_deinit(key);
    bool done = result == 0
                    ? identity_from_pem(identity, (struct bytes){certificate_pem, certificate_size},
                                        (struct bytes){key_pem, key_size}, error)
                    : fail(error, "GnuTLS cannot make a key: %s", gnu.strerror(result));
    explicit_bzero(key_pem, sizeof key_pem);
    return done;
}
