/* Pins, certified names and pre-shared keys. libssl checks that the peer holds the key. */
#include "trust.h"

#include "dtlsvpn/base/address.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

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
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
        return false;
    uint8_t *name = NULL;
    int size =
        ASN1_STRING_to_UTF8(&name, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    bool done = size > 0 && size <= PEER_NAME_MAX && strlen((char *)name) == (size_t)size &&
                pin_of_name((char *)name, &engine->peer);
    if (done)
        snprintf(engine->peer_label, sizeof engine->peer_label, "name \"%s\"", (char *)name);
    OPENSSL_free(name);
    return done;
}

/* Without this, a certificate that names no purpose would serve a client and a server alike. */
static bool names_purpose(X509 *certificate, uint32_t purpose)
{
    return X509_get_extension_flags(certificate) & EXFLAG_XKUSAGE &&
           X509_get_extended_key_usage(certificate) & purpose;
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

    if (context->has_authorities) {
        if (X509_verify_cert(store) <= 0)
            return 0;
        bool server = context->options.server;
        if (trust == TRUST_LAYER &&
            !names_purpose(certificate, server ? XKU_SSL_CLIENT : XKU_SSL_SERVER))
            return reject(store, X509_V_ERR_INVALID_PURPOSE);
        if (!server)
            return 1;
        if (!take_name(engine, certificate))
            return reject(store, X509_V_ERR_UNSUPPORTED_NAME_SYNTAX);
    }
    return trust == TRUST_ANYONE || !engine->pinned ||
           pin_equal(&engine->peer, &engine->expected) ||
           (trust == TRUST_FINGERPRINT && has_fingerprint(certificate, &engine->expected)) ||
           reject(store, X509_V_ERR_CERT_REJECTED);
}

static bool require_name(SSL_CTX *ssl, const char *name)
{
    X509_VERIFY_PARAM *check = SSL_CTX_get0_param(ssl);
    struct ip_address ip;
    return ip_parse(name, &ip) ? X509_VERIFY_PARAM_set1_ip(check, ip.bytes, ip_size(&ip))
                               : name[0] != '\0' && X509_VERIFY_PARAM_set1_host(check, name, 0);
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

    context->has_authorities = true;
    X509_VERIFY_PARAM *check = SSL_CTX_get0_param(ssl);
    X509_VERIFY_PARAM_set_auth_level(check, SECURITY_LEVEL);
    /* The issuing CA is enough, without the root above it. And a site's wildcard certificate for
     * the web must not pass for its VPN server's. */
    X509_VERIFY_PARAM_set_flags(check, X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_WILDCARDS |
                                               X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    size_t count = 0;
    BIO *text = BIO_new_mem_buf(layer->authorities, -1);
    for (X509 *each; text && (each = PEM_read_bio_X509(text, NULL, NULL, NULL)); X509_free(each))
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(ssl), each) > 0;
    BIO_free(text);
    if (count == 0)
        return fail_usage(error, "no PEM certificate can be read from the CA file");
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
    context->has_authorities = options->trust == TRUST_AUTHORITY;
    if (!context->has_authorities || (require_name(context->ssl, options->host) &&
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
