/* Pins, certified names and pre-shared keys. libssl checks that the peer holds the key. */
#include "trust.h"

#include "dtlsvpn/base/address.h"

#include <openssl/err.h>

/* The layer around it has already said who the client is. */
static const char psk_identity[] = "dtlsvpn";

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
    snprintf(identity, identity_capacity, "%s", psk_identity);
    return give_server_psk(ssl, hint, psk, capacity);
}

static bool has_fingerprint(const X509 *certificate, const struct pin *expected)
{
    struct pin digest;
    return X509_digest(certificate, EVP_sha256(), digest.bytes, NULL) &&
           pin_equal(&digest, expected);
}

/* A client's name is its certificate's one common name. */
static bool take_name(struct engine *engine, const X509 *certificate)
{
    char name[PEER_NAME_MAX + 1];
    if (!identity_common_name(X509_get_subject_name(certificate), name) ||
        !pin_of_name(name, &engine->peer))
        return false;
    snprintf(engine->peer_label, sizeof engine->peer_label, "name \"%s\"", name);
    return true;
}

static bool is_vouched_for(const struct dtls_context *context, X509_STORE_CTX *store)
{
    if (!CRYPTO_THREAD_read_lock(context->authority_lock))
        return false;
    bool vouched = authority_verify(context->authority, store,
                                    context->options.server ? HOLDER_CLIENT : HOLDER_SERVER);
    CRYPTO_THREAD_unlock(context->authority_lock);
    return vouched;
}

static void keep_voucher(struct engine *engine, const X509_STORE_CTX *store)
{
    const STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(store);
    engine->voucher =
        (struct voucher){sk_X509_value(chain, 0), sk_X509_value(chain, sk_X509_num(chain) - 1)};
    X509_up_ref(engine->voucher.certificate);
    X509_up_ref(engine->voucher.issuer);
}

static int reject(X509_STORE_CTX *store, int reason)
{
    X509_STORE_CTX_set_error(store, reason);
    return 0;
}

static int check_certificate(X509_STORE_CTX *store, void *argument)
{
    const struct dtls_context *context = argument;
    enum trust trust = context->options.trust;
    X509 *certificate = X509_STORE_CTX_get0_cert(store);
    SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct engine *engine = SSL_get_app_data(ssl);
    if (!pin_of_certificate(certificate, &engine->peer))
        return reject(store, X509_V_ERR_UNSPECIFIED);
    snprintf(engine->peer_label, sizeof engine->peer_label, "key %s", pin_text(&engine->peer).text);

    if (trust == TRUST_AUTHORITY)
        return X509_verify_cert(store) > 0;
    if (context->authority_lock && !context->options.server)
        return is_vouched_for(context, store);
    if (context->authority_lock) {
        bool named = take_name(engine, certificate); /* first, so that a refusal can give it */
        if (!is_vouched_for(context, store))
            return 0;
        if (!named)
            return reject(store, X509_V_ERR_UNSUPPORTED_NAME_SYNTAX);
        keep_voucher(engine, store);
    }
    return trust == TRUST_ANYONE || !engine->pinned ||
           pin_equal(&engine->peer, &engine->expected) ||
           (trust == TRUST_FINGERPRINT && has_fingerprint(certificate, &engine->expected)) ||
           reject(store, X509_V_ERR_CERT_REJECTED);
}

static bool require_name(SSL_CTX *ssl, const char *name)
{
    return authority_require_name(SSL_CTX_get0_param(ssl), name);
}

bool dtls_context_set_authorities(struct dtls_context *context, const char *pem,
                                  struct error *error)
{
    struct authority *fresh = authority_new(pem, error);
    if (!fresh)
        return false;
    if (!CRYPTO_THREAD_write_lock(context->authority_lock)) {
        authority_free(fresh);
        return fail(error, "OpenSSL cannot take a lock");
    }
    authority_free(context->authority);
    context->authority = fresh;
    CRYPTO_THREAD_unlock(context->authority_lock);
    return true;
}

const char *dtls_context_objection(const struct dtls_context *context,
                                   const struct session *session)
{
    return session->voucher.certificate ? authority_objection(context->authority, &session->voucher)
                                        : NULL;
}

static bool trust_layer(struct dtls_context *context, struct error *error)
{
    const struct layer *layer = context->options.layer;
    SSL_CTX *ssl = context->ssl;
    if (layer->suite && layer->suite->authentication == AUTHENTICATION_PSK) {
        SSL_CTX_set_psk_client_callback(ssl, give_client_psk);
        SSL_CTX_set_psk_server_callback(ssl, give_server_psk);
        return true;
    }
    if (!layer->authorities)
        return true;

    context->authority_lock = CRYPTO_THREAD_lock_new();
    if (!context->authority_lock)
        return fail(error, "out of memory");
    if (!dtls_context_set_authorities(context, layer->authorities, error))
        return false;
    return context->options.server || require_name(ssl, layer->server_name) ||
           fail_usage(error, "a CA file needs the server's name beside it");
}

static bool trust_for_probing(struct dtls_context *context, struct error *error)
{
    const struct dtls_options *options = &context->options;
    const char *file = options->authorities;
    struct ip_address ip;
    if (!ip_parse(options->host, &ip)) /* RFC 6066, 3: an address is never sent as a name */
        context->server_name = options->host;
    if (options->trust != TRUST_AUTHORITY ||
        (require_name(context->ssl, options->host) &&
         (file ? SSL_CTX_load_verify_file(context->ssl, file)
               : SSL_CTX_set_default_verify_paths(context->ssl))))
        return true;
    unsigned long code = ERR_peek_error();
    return fail_usage(error, "%s: %s", file ? file : "the system's authorities",
                      ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
                                             : "no PEM certificate can be read from it");
}

bool trust_prepare_context(struct dtls_context *context, struct error *error)
{
    SSL_CTX_set_verify(context->ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context->ssl, check_certificate, context);
    return context->options.trust == TRUST_LAYER ? trust_layer(context, error)
                                                 : trust_for_probing(context, error);
}
