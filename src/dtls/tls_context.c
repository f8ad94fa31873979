/* Sets up ordinary TLS, with nothing that would make it stand out or cost memory. */
#include "dtlsvpn/dtls/tls_context.h"

#include "dtlsvpn/dtls/identity.h"

#include <openssl/rand.h>
#include <stdlib.h>

enum { CERTIFICATE_DAYS = 3650, CERTIFICATE_AGE_MAX_S = 365 * 24 * 3600, SERIAL_BITS = 159 };

/* The tunnel's own certificates have a form that a scanner could search for. This one is as from
 * `openssl req -x509 -subj /CN=localhost`, and its age is random, so as not to tell the uptime. */
static bool make_commonplace(X509 *certificate, EVP_PKEY *key)
{
    uint32_t random = 0;
    bool done = RAND_bytes((uint8_t *)&random, sizeof random) == 1;
    long age_s = (long)(random % CERTIFICATE_AGE_MAX_S);
    BIGNUM *serial = BN_new();
    X509_NAME *name = X509_NAME_new();
    done = done && serial && name &&
           BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ANY, BN_RAND_BOTTOM_ANY) &&
           BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"localhost", -1,
                                      -1, 0) &&
           X509_set_subject_name(certificate, name) && X509_set_issuer_name(certificate, name) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), 0, -age_s, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), CERTIFICATE_DAYS, -age_s, NULL) &&
           X509_sign(certificate, key, EVP_sha256()) > 0;
    X509_NAME_free(name);
    BN_free(serial);
    return done;
}

/* A caller would otherwise choose one that takes a hundred times as long, such as ffdhe8192. A
 * host in FIPS mode may lack X25519. */
static bool keep_cheap_groups(SSL_CTX *context)
{
    return SSL_CTX_set1_groups_list(context, "X25519:P-256") ||
           SSL_CTX_set1_groups_list(context, "P-256");
}

static bool give_identity(SSL_CTX *context, struct error *error)
{
    struct identity identity = {0};
    bool done =
        identity_generate(&identity, error) &&
        ((make_commonplace(identity.certificate, identity.key) && keep_cheap_groups(context) &&
          SSL_CTX_use_certificate(context, identity.certificate) &&
          SSL_CTX_use_PrivateKey(context, identity.key)) ||
         fail(error, "OpenSSL refuses a P-256 key for TLS over TCP"));
    identity_free(&identity);
    return done;
}

SSL_CTX *tls_context_new(bool server, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(server ? TLS_server_method() : TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION)) {
        error_set(error, EXIT_FAILURE, "OpenSSL cannot set up TLS over TCP");
    } else if (!server || give_identity(context, error)) {
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                         (server ? SSL_OP_NO_TICKET : 0));
        /* A close_notify would show a scanner which of its bytes have passed for frames. */
        SSL_CTX_set_quiet_shutdown(context, server);
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_verify(context, SSL_VERIFY_NONE, NULL);
        /* Without the retry, a stream of TLS's own messages cannot keep one read from returning. */
        SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
                                      SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_NO_AUTO_CHAIN);
        return context;
    }
    SSL_CTX_free(context);
    return NULL;
}
