/* Pins, certified names and pre-shared keys. libssl checks that the peer holds the key. */
#include "trust.h"

#include "failure.h"

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/dtls/subject.h"

#include <ctype.h>
#include <openssl/err.h>
#include <stdlib.h>

/* The layer around it has already said who the client is. */
static const char psk_identity[] = "dtlsvpn";

/* A server's hint tells a client that knows two keys which one is in force (RFC 4279, 5.2). */
struct psk_hint {
    char text[17];
};

static bool hint_for(const struct pin *psk, struct psk_hint *hint)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    return EVP_Digest(psk->bytes, sizeof psk->bytes, digest, NULL, EVP_sha256(), NULL) &&
           OPENSSL_buf2hexstr_ex(hint->text, sizeof hint->text, NULL, digest, sizeof hint->text / 2,
                                 '\0');
}

bool trust_prepare_engine(struct engine *engine, const struct dtls_context *context)
{
    struct psk_hint hint;
    return !context->options.server || dtls_context_proof(context) != PROOF_PSK ||
           (hint_for(&engine->expected, &hint) &&
            SSL_use_psk_identity_hint(engine->ssl, hint.text));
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
    snprintf(identity, identity_capacity, "%s", psk_identity);
    struct engine *engine = SSL_get_app_data(ssl);
    struct psk_hint next;
    engine->used_next_psk = hint && pin_is_set(&engine->next) && hint_for(&engine->next, &next) &&
                            strcmp(hint, next.text) == 0;
    if (engine->used_next_psk)
        engine->expected = engine->next;
    return give_server_psk(ssl, hint, psk, capacity);
}

static bool has_fingerprint(const X509 *certificate, const struct pin *expected)
{
    struct pin digest;
    return X509_digest(certificate, EVP_sha256(), digest.bytes, NULL) &&
           pin_equal(&digest, expected);
}

static bool is_plain(const char *name)
{
    while (isalnum((unsigned char)*name) || (*name != '\0' && strchr("._-@", *name)))
        name++;
    return *name == '\0';
}

/* A label that had to be cut ends in dots, so that nobody pastes it. */
static void label_by_subject(struct engine *engine, const char *subject)
{
    static const char cut[] = "...";
    char *label = engine->peer_label;
    if (snprintf(label, PEER_LABEL_SIZE, "subject \"%s\"", subject) < PEER_LABEL_SIZE)
        return;
    char *end = label + PEER_LABEL_SIZE - sizeof cut;
    while ((*end & 0xc0) == 0x80) /* within a character */
        end--;
    stpcpy(end, cut);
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
    if (done && named && X509_NAME_entry_count(subject) == 1 && is_plain(name))
        snprintf(engine->peer_label, sizeof engine->peer_label, "name \"%s\"", name);
    else if (done)
        label_by_subject(engine, text);
    free(text);
    return done && (!named || pin_of_name(name, &engine->peer));
}

/* Keeps the chain, so that it can be checked against later CRLs. */
static bool verify_chain(const struct dtls_context *context, struct engine *engine,
                         X509_STORE_CTX *store)
{
    if (!CRYPTO_THREAD_read_lock(context->authority_lock))
        return false;
    if (authority_verify(context->authority, store,
                         context->options.server ? HOLDER_CLIENT : HOLDER_SERVER))
        engine->chain = X509_STORE_CTX_get1_chain(store);
    CRYPTO_THREAD_unlock(context->authority_lock);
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
    snprintf(engine->peer_label, sizeof engine->peer_label, "key %s", pin_text(&engine->peer).text);

    if (trust == TRUST_AUTHORITY)
        return X509_verify_cert(store) > 0;
    if (context->authority_lock && !context->options.server)
        return verify_chain(context, engine, store);
    if (context->authority_lock) {
        bool named = take_names(engine, certificate); /* first, so that a refusal can give it */
        if (!verify_chain(context, engine, store))
            return false;
        if (!named)
            return reject(store, X509_V_ERR_UNSUPPORTED_NAME_SYNTAX);
        if (engine->pinned && pin_equal(&engine->peer_subject, &engine->expected))
            engine->peer = engine->peer_subject;
    }
    return trust == TRUST_ANYONE || !engine->pinned ||
           pin_equal(&engine->peer, &engine->expected) || pin_equal(&engine->peer, &engine->next) ||
           (trust == TRUST_FINGERPRINT && has_fingerprint(certificate, &engine->expected)) ||
           reject(store, X509_V_ERR_CERT_REJECTED);
}

static int check_certificate(X509_STORE_CTX *store, void *context)
{
    SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct engine *engine = SSL_get_app_data(ssl);
    if (judge(context, engine, store))
        return 1;
    failure_note_dates(engine, store);
    return 0;
}

int trust_judge_chain(const struct dtls_context *context, struct engine *engine,
                      STACK_OF(X509) * chain)
{
    int verdict = X509_V_ERR_OUT_OF_MEM;
    X509_STORE_CTX *store = X509_STORE_CTX_new();
    if (store && X509_STORE_CTX_init(store, SSL_CTX_get_cert_store(context->ssl),
                                     sk_X509_value(chain, 0), chain)) {
        bool accepted = judge(context, engine, store);
        if (!accepted)
            failure_note_dates(engine, store);
        verdict = accepted ? X509_V_OK : X509_STORE_CTX_get_error(store) ?: X509_V_ERR_UNSPECIFIED;
    }
    X509_STORE_CTX_free(store);
    return verdict;
}

static bool require_name(SSL_CTX *ssl, const char *name)
{
    return authority_require_name(SSL_CTX_get0_param(ssl), name);
}

static bool keep_received_crls(struct authority *fresh, const struct authority *old)
{
    for (int i = old ? old->revocations.trusted : 0; old && i < sk_X509_num(old->revocations.cas);
         i++)
        revocations_learn_ca(&fresh->revocations, sk_X509_value(old->revocations.cas, i));
    for (size_t i = 0; old && i < old->revocations.crl_count; i++) {
        const struct crl *crl = &old->revocations.crls[i];
        if (crl->received &&
            revocations_add(&fresh->revocations, crl->parsed, true) == CRL_NO_MEMORY)
            return false;
    }
    return true;
}

bool dtls_context_set_authorities(struct dtls_context *context, const char *pem,
                                  struct error *error)
{
    struct authority *fresh = authority_new(pem, error);
    if (!fresh)
        return false;
    if (!keep_received_crls(fresh, context->authority) ||
        !CRYPTO_THREAD_write_lock(context->authority_lock)) {
        authority_free(fresh);
        return fail(error, "out of memory");
    }
    authority_free(context->authority);
    context->authority = fresh;
    CRYPTO_THREAD_unlock(context->authority_lock);
    ERR_clear_error();
    return true;
}

enum proof dtls_context_proof(const struct dtls_context *context)
{
    if (context->suite && context->suite->authentication == AUTHENTICATION_PSK)
        return PROOF_PSK;
    return context->authority_lock ? PROOF_CERTIFICATE : PROOF_PIN;
}

const struct revocations *dtls_context_revocations(const struct dtls_context *context)
{
    return context->authority ? &context->authority->revocations : NULL;
}

const char *dtls_context_distrust_reason(const struct dtls_context *context,
                                         const struct session *session)
{
    return session->chain ? authority_distrust_reason(context->authority, session->chain) : NULL;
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
           fail_usage(
               error,
               "a layer with a CA file needs 'server-name', the name in the server's certificate");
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
        context->server_name = options->host;
    if (options->trust != TRUST_AUTHORITY)
        return true;
    if (!require_name(context->ssl, options->host))
        return fail_usage(error, "no certificate can be for '%s'", options->host);
    if (options->authorities)
        return fill_store(SSL_CTX_get_cert_store(context->ssl), options->authorities, error);
    return SSL_CTX_set_default_verify_paths(context->ssl) ||
           fail(error, "OpenSSL cannot load the system's authorities");
}

bool trust_prepare_context(struct dtls_context *context, struct error *error)
{
    SSL_CTX_set_verify(context->ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context->ssl, check_certificate, context);
    return context->options.trust == TRUST_LAYER ? trust_layer(context, error)
                                                 : trust_for_ping(context, error);
}
