/* Sets everything that a handshake depends on, so that the host's openssl.cnf has no say in it. */
#include "library.h"

#include "dtls/trust.h"

#include <assert.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <stdlib.h>

#define ECDSA_SIGNATURES "ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512"
#define RSA_SIGNATURES                                                                             \
    "RSA-PSS+SHA256:RSA-PSS+SHA384:RSA-PSS+SHA512:RSA+SHA256:RSA+SHA384:RSA+SHA512"

static const char common_suites[] = SUITE_DEFAULT
    ":" SUITE_WITHOUT_AES ":ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES128-GCM-SHA256:"
    "ECDHE-RSA-CHACHA20-POLY1305:ECDHE-RSA-AES256-GCM-SHA384";
static const char common_groups[] = "X25519:P-256:P-384:P-521:X448";

static bool set_policy(SSL_CTX *ssl)
{
    /* A ticket, a cached session or a renegotiation would each skip the check of the peer's key. */
    SSL_CTX_clear_options(ssl, SSL_OP_NO_EXTENDED_MASTER_SECRET | SSL_OP_NO_ENCRYPT_THEN_MAC |
                                   SSL_OP_NO_DTLSv1_2);
    SSL_CTX_set_options(ssl, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                 SSL_OP_NO_QUERY_MTU | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                 SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(ssl, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_max_cert_list(ssl, HANDSHAKE_CERTIFICATES_MAX);
    SSL_CTX_set_security_level(ssl, SECURITY_LEVEL);
    return SSL_CTX_set_min_proto_version(ssl, DTLS1_2_VERSION) &&
           SSL_CTX_set_max_proto_version(ssl, DTLS1_2_VERSION);
}

static bool set_signatures(SSL_CTX *ssl, const char *list)
{
    return SSL_CTX_set1_sigalgs_list(ssl, list) && SSL_CTX_set1_client_sigalgs_list(ssl, list);
}

/* A ping session carries no secrets and never renegotiates, so a server may lack RFC 5746. */
static bool offer_what_is_common(SSL_CTX *ssl)
{
    SSL_CTX_set_options(ssl, SSL_OP_LEGACY_SERVER_CONNECT);
    return SSL_CTX_set_cipher_list(ssl, common_suites) &&
           SSL_CTX_set1_groups_list(ssl, common_groups) &&
           set_signatures(ssl, ECDSA_SIGNATURES ":" RSA_SIGNATURES);
}

static bool set_finite_field(SSL_CTX *ssl, const struct group *group)
{
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)group->name, 0),
        OSSL_PARAM_END};
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "DH", NULL);
    bool done = maker && EVP_PKEY_fromdata_init(maker) > 0 &&
                EVP_PKEY_fromdata(maker, &key, EVP_PKEY_KEY_PARAMETERS, parameters) > 0 &&
                SSL_CTX_set0_tmp_dh_pkey(ssl, key);
    if (!done)
        EVP_PKEY_free(key);
    EVP_PKEY_CTX_free(maker);
    return done;
}

/* The list of curves also says which the peer's ECDSA key may be on, so the others follow. */
static bool set_groups(SSL_CTX *ssl, const struct layer *layer, const struct suite *suite)
{
    const struct group *group = layer->group;
    bool ecdsa = suite->authentication == AUTHENTICATION_ECDSA || layer->authorities;
    bool finite = group && group->exchange == EXCHANGE_DHE;
    if (finite && !set_finite_field(ssl, group))
        return false;
    if (finite && !ecdsa)
        return true;
    int curves[16] = {group && !finite ? group->nid : NID_X25519};
    size_t count = 1;
    const struct group *each;
    for (size_t i = 0; ecdsa && (each = group_at(i)); i++)
        if (each->exchange == EXCHANGE_ECDHE && each->nid != curves[0])
            curves[count++] = each->nid;
    assert(count <= COUNT_OF(curves));
    return SSL_CTX_set1_groups(ssl, curves, (long)count);
}

static bool use_identity(struct openssl_context *own, const struct identity *identity)
{
    EVP_PKEY *key = identity_signing_key(identity, &own->remote_key);
    return key && SSL_CTX_use_certificate(own->ssl, identity->certificate) &&
           SSL_CTX_use_PrivateKey(own->ssl, key) && SSL_CTX_set1_chain(own->ssl, identity->chain);
}

static bool set_identity(struct dtls_context *context, const struct identity *identity,
                         struct error *error)
{
    bool done = use_identity(openssl_context(context), identity);
    const char *reason = ERR_reason_error_string(ERR_peek_error()) ?: "out of memory";
    ERR_clear_error();
    return done || fail(error, "OpenSSL cannot use the new key: %s", reason);
}

static bool offer_layer(struct dtls_context *context, const struct layer *layer,
                        const struct suite *suite, bool prefer_chacha20)
{
    static const char *const signatures[] = {[AUTHENTICATION_ECDSA] = ECDSA_SIGNATURES,
                                             [AUTHENTICATION_RSA] = RSA_SIGNATURES,
                                             [AUTHENTICATION_DSA] = "DSA+SHA256",
                                             [AUTHENTICATION_PSK] = ECDSA_SIGNATURES};
    SSL_CTX *ssl = openssl_context(context)->ssl;
    const char *choice =
        prefer_chacha20 ? SUITE_WITHOUT_AES ":" SUITE_DEFAULT : SUITE_DEFAULT ":" SUITE_WITHOUT_AES;
    /* From OpenSSL 3.2 on, a short tag counts as no security. Key sizes are checked without it. */
    if (suite->tag_size < SUITE_BLOCK_SIZE)
        SSL_CTX_set_security_level(ssl, 0);
    return SSL_CTX_set_cipher_list(ssl, layer->suite ? suite->name : choice) &&
           set_groups(ssl, layer, suite) &&
           set_signatures(ssl, signatures[suite->authentication]) &&
           (!layer->authorities || suite->authentication == AUTHENTICATION_DSA ||
            SSL_CTX_set1_client_sigalgs_list(ssl, ECDSA_SIGNATURES ":" RSA_SIGNATURES)) &&
           (suite->authentication == AUTHENTICATION_PSK ||
            use_identity(openssl_context(context), &layer->identity));
}

static bool set_up(struct dtls_context *context, struct error *error)
{
    const struct dtls_options *options = &context->options;
    const struct layer *layer = options->layer;
    const struct suite *suite = layer && layer->suite ? layer->suite : suite_named(SUITE_DEFAULT);
    struct openssl_context *own = context->state = calloc(1, sizeof *own);
    if (!own)
        return fail(error, "out of memory");
    SSL_CTX *ssl = own->ssl = SSL_CTX_new(DTLS_method());
    if (ssl && set_policy(ssl) && openssl_prepare_engines(context) &&
        (layer ? offer_layer(context, layer, suite, options->prefer_chacha20)
               : offer_what_is_common(ssl)))
        return openssl_prepare_trust(context, error);
    const char *reason = ERR_reason_error_string(ERR_peek_error()) ?: "out of memory";
    return suite_check_host(suite, error) &&
           fail(error, "OpenSSL cannot set up %s: %s", suite->name, reason);
}

static void free_context(struct dtls_context *context)
{
    struct openssl_context *own = openssl_context(context);
    SSL_CTX_free(own->ssl);
    remote_key_close(&own->remote_key);
    BIO_meth_free(own->transport);
    free(own);
}

static bool has_suite(const struct suite *suite)
{
    SSL_CTX *trial = SSL_CTX_new(DTLS_method());
    bool lacking = trial && !SSL_CTX_set_cipher_list(trial, suite->name);
    SSL_CTX_free(trial);
    ERR_clear_error();
    return !lacking;
}

const struct library_ops openssl_ops = {
    .primitives = &openssl_primitives,
    .has_suite = has_suite,
    .alert_name = SSL_alert_desc_string_long,
    .context_set_up = set_up,
    .set_identity = set_identity,
    .context_free = free_context,
    .engine_start = openssl_engine_start,
    .engine_stop = openssl_engine_stop,
    .skip_cookie = openssl_skip_cookie,
    .step = openssl_step,
    .explain = openssl_explain,
    .agreement = openssl_agreement,
    .key_source = openssl_key_source,
    .write_chain = openssl_write_chain,
    .sign = openssl_sign,
    .check_proof = openssl_check_proof,
};
