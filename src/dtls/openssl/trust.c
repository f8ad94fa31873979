/* Pins, certified names and pre-shared keys. libssl checks that the peer holds the key. */
#include "library.h"

#include "dtls/trust.h"

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/dtls/subject.h"

#include <stdlib.h>

bool openssl_set_psk_hint(struct engine *engine)
{
    struct psk_hint hint;
    return !engine->context->options.server || dtls_context_proof(engine->context) != PROOF_PSK ||
           (trust_psk_hint(engine, &engine->expected, &hint) &&
            SSL_use_psk_identity_hint(openssl_engine(engine)->ssl, hint.text));
}

static unsigned give_server_psk(SSL *ssl, const char *identity, uint8_t *psk, unsigned capacity)
{
    (void)identity;
    struct engine *engine = SSL_get_app_data(ssl);
    if (!engine->pinned || capacity < sizeof engine->expected.bytes)
        return 0;
    memcpy(psk, engine->expected.bytes, sizeof engine->expected.bytes);
    return sizeof engine->expected.bytes;
}

static unsigned give_client_psk(SSL *ssl, const char *hint, char *identity,
                                unsigned identity_capacity, uint8_t *psk, unsigned capacity)
{
    snprintf(identity, identity_capacity, "%s", PSK_IDENTITY);
    trust_follow_psk_hint(SSL_get_app_data(ssl), hint);
    return give_server_psk(ssl, hint, psk, capacity);
}

static bool has_fingerprint(const X509 *certificate, const struct pin *expected)
{
    struct pin digest;
    return X509_digest(certificate, EVP_sha256(), digest.bytes, NULL) &&
           pin_equal(&digest, expected);
}

/* A client is known by its certificate's subject, or by the one common name in that. */
static bool take_names(struct engine *engine, const X509 *certificate)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    char name[PEER_NAME_MAX + 1];
    bool named = identity_common_name(subject, name);
    char *text = subject_text(subject);
    bool done = text && pin_of_subject(subject, &engine->peer_subject);
    engine->peer = engine->peer_subject;
    if (done)
        trust_label_by_subject(engine, named && X509_NAME_entry_count(subject) == 1 ? name : NULL,
                               text);
    free(text);
    return done && (!named || pin_of_name(name, &engine->peer));
}

/* Keeps the chain, so that it can be checked against later CRLs. */
static bool verify_chain(const struct dtls_context *context, struct engine *engine,
                         X509_STORE_CTX *store)
{
    if (pthread_rwlock_rdlock(context->lock) != 0)
        return false;
    if (authority_verify(context->authority, store,
                         context->options.server ? HOLDER_CLIENT : HOLDER_SERVER))
        engine->chain = X509_STORE_CTX_get1_chain(store);
    pthread_rwlock_unlock(context->lock);
    return engine->chain != NULL;
}

static bool reject(X509_STORE_CTX *store, int reason)
{
    X509_STORE_CTX_set_error(store, reason);
    return false;
}

static bool judge(const struct dtls_context *context, struct engine *engine, X509_STORE_CTX *store)
{
    enum trust trust = context->options.trust;
    X509 *certificate = X509_STORE_CTX_get0_cert(store);
    if (!pin_of_certificate(certificate, &engine->peer))
        return reject(store, X509_V_ERR_UNSPECIFIED);
    trust_label_by_key(engine);

    if (trust == TRUST_AUTHORITY)
        return X509_verify_cert(store) > 0;
    if (context->has_authorities && !context->options.server)
        return verify_chain(context, engine, store);
    if (context->has_authorities) {
        bool named = take_names(engine, certificate); /* first, so that a refusal can give it */
        if (!verify_chain(context, engine, store))
            return false;
        if (!named)
            return reject(store, X509_V_ERR_UNSUPPORTED_NAME_SYNTAX);
    }
    return trust == TRUST_ANYONE || trust_is_expected(engine) ||
           (trust == TRUST_FINGERPRINT && has_fingerprint(certificate, &engine->expected)) ||
           reject(store, X509_V_ERR_CERT_REJECTED);
}

static int check_certificate(X509_STORE_CTX *store, void *context)
{
    SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct engine *engine = SSL_get_app_data(ssl);
    if (judge(context, engine, store))
        return 1;
    openssl_note_dates(engine, store);
    return 0;
}

int openssl_judge_chain(struct engine *engine, STACK_OF(X509) * chain)
{
    const struct dtls_context *context = engine->context;
    int verdict = X509_V_ERR_OUT_OF_MEM;
    X509_STORE_CTX *store = X509_STORE_CTX_new();
    if (store && X509_STORE_CTX_init(store, SSL_CTX_get_cert_store(openssl_context(context)->ssl),
                                     sk_X509_value(chain, 0), chain)) {
        bool accepted = judge(context, engine, store);
        if (!accepted)
            openssl_note_dates(engine, store);
        verdict = accepted ? X509_V_OK : X509_STORE_CTX_get_error(store) ?: X509_V_ERR_UNSPECIFIED;
    }
    X509_STORE_CTX_free(store);
    return verdict;
}

static bool require_name(SSL_CTX *ssl, const char *name)
{
    return authority_require_name(SSL_CTX_get0_param(ssl), name);
}

static bool trust_layer(struct dtls_context *context, struct error *error)
{
    const struct layer *layer = context->options.layer;
    SSL_CTX *ssl = openssl_context(context)->ssl;
    if (layer->suite && layer->suite->authentication == AUTHENTICATION_PSK) {
        SSL_CTX_set_psk_client_callback(ssl, give_client_psk);
        SSL_CTX_set_psk_server_callback(ssl, give_server_psk);
        return true;
    }
    return !layer->authorities || context->options.server ||
           require_name(ssl, layer->server_name) ||
           fail_usage(error, "no certificate can be for '%s'", layer->server_name);
}

static bool fill_store(X509_STORE *store, const char *pem, struct error *error)
{
    struct authority *authority = authority_new(pem, error);
    bool done = authority != NULL;
    for (int i = 0; done && i < sk_X509_num(authority->certificates); i++)
        done = X509_STORE_add_cert(store, sk_X509_value(authority->certificates, i)) ||
               fail(error, "out of memory");
    authority_free(authority);
    return done;
}

static bool trust_for_ping(struct dtls_context *context, struct error *error)
{
    const struct dtls_options *options = &context->options;
    struct ip_address ip;
    if (!ip_parse(options->host, &ip)) /* RFC 6066, 3: an address is never sent as a name */
        openssl_context(context)->server_name = options->host;
    if (options->trust != TRUST_AUTHORITY)
        return true;
    if (!require_name(openssl_context(context)->ssl, options->host))
        return fail_usage(error, "no certificate can be for '%s'", options->host);
    if (options->authorities)
        return fill_store(SSL_CTX_get_cert_store(openssl_context(context)->ssl),
                          options->authorities, error);
    return SSL_CTX_set_default_verify_paths(openssl_context(context)->ssl) ||
           fail(error, "OpenSSL cannot load the system's authorities");
}

bool openssl_prepare_trust(struct dtls_context *context, struct error *error)
{
    SSL_CTX_set_verify(openssl_context(context)->ssl,
                       SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(openssl_context(context)->ssl, check_certificate, context);
    return context->options.trust == TRUST_LAYER ? trust_layer(context, error)
                                                 : trust_for_ping(context, error);
}
