/* Sets everything that a handshake depends on, so that the host's openssl.cnf has no say in it. */
#include "engine.h"

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/limits.h"

#include <openssl/err.h>
#include <stdlib.h>

/* P-256 is the keys' curve, which must be listed. */
static const char groups[] = "X25519:P-256";
static const char signatures[] = "ECDSA+SHA256";

static const char common_groups[] = "X25519:P-256:P-384:P-521:X448";
static const char common_signatures[] = "ECDSA+SHA256:ECDSA+SHA384:ECDSA+SHA512:"
                                        "RSA-PSS+SHA256:RSA-PSS+SHA384:RSA-PSS+SHA512:"
                                        "RSA+SHA256:RSA+SHA384:RSA+SHA512";

static void log_keys(const SSL *ssl, const char *line)
{
    const struct dtls_context *context = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    context->options.keylog(context->options.keylog_context, line);
}

static bool set_suites(SSL_CTX *ssl, const struct dtls_options *options)
{
    char list[SUITE_COUNT * 48] = "";
    for (size_t i = 0, used = 0; i < options->suite_count && used < sizeof list; i++)
        used += (size_t)snprintf(list + used, sizeof list - used,
                                 "%s:", suite_get(options->suites[i])->name);
    return SSL_CTX_set_cipher_list(ssl, list);
}

static bool set_policy(SSL_CTX *ssl)
{
    /* A ticket, a cached session or a renegotiation would each skip the check of the peer's key. */
    SSL_CTX_clear_options(ssl, SSL_OP_NO_EXTENDED_MASTER_SECRET | SSL_OP_NO_DTLSv1_2);
    SSL_CTX_set_options(ssl, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                 SSL_OP_NO_QUERY_MTU | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                 SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(ssl, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_max_cert_list(ssl, HANDSHAKE_CERTIFICATES_MAX);
    SSL_CTX_set_security_level(ssl, 2);
    return SSL_CTX_set_min_proto_version(ssl, DTLS1_2_VERSION) &&
           SSL_CTX_set_max_proto_version(ssl, DTLS1_2_VERSION) &&
           SSL_CTX_set1_groups_list(ssl, groups) && SSL_CTX_set1_sigalgs_list(ssl, signatures) &&
           SSL_CTX_set1_client_sigalgs_list(ssl, signatures);
}

/* A probe carries no secrets and never renegotiates, so a server may lack RFC 5746. */
static bool widen_policy(SSL_CTX *ssl)
{
    SSL_CTX_set_options(ssl, SSL_OP_LEGACY_SERVER_CONNECT);
    return SSL_CTX_set1_groups_list(ssl, common_groups) &&
           SSL_CTX_set1_sigalgs_list(ssl, common_signatures) &&
           SSL_CTX_set1_client_sigalgs_list(ssl, common_signatures);
}

static bool set_host(struct dtls_context *context)
{
    const char *host = context->options.host;
    X509_VERIFY_PARAM *check = SSL_CTX_get0_param(context->ssl);
    struct ip_address ip;
    if (ip_parse(host, &ip)) /* RFC 6066, 3: an address is never sent as a name */
        return X509_VERIFY_PARAM_set1_ip(check, ip.bytes, ip_size(&ip));
    context->server_name = host;
    return X509_VERIFY_PARAM_set1_host(check, host, 0);
}

static bool load_authorities(SSL_CTX *ssl, const char *file, struct error *error)
{
    if (file ? SSL_CTX_load_verify_file(ssl, file) : SSL_CTX_set_default_verify_paths(ssl))
        return true;
    unsigned long code = ERR_peek_error();
    return fail_usage(error, "%s: %s", file ? file : "the system's authorities",
                      ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
                                             : "no PEM certificate can be read from it");
}

static bool is_p256(const EVP_PKEY *key)
{
    char curve[32];
    return EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL) &&
           strcmp(curve, SN_X9_62_prime256v1) == 0;
}

static bool set_up(struct dtls_context *context, const struct identity *identity)
{
    context->ssl = SSL_CTX_new(DTLS_method());
    if (!context->ssl)
        return false;
    if (context->options.keylog)
        SSL_CTX_set_keylog_callback(context->ssl, log_keys);
    return SSL_CTX_set_app_data(context->ssl, context) && set_policy(context->ssl) &&
           (context->options.trust == TRUST_PIN ||
            (widen_policy(context->ssl) && set_host(context))) &&
           set_suites(context->ssl, &context->options) && engine_prepare_context(context) &&
           (!identity || (SSL_CTX_use_certificate(context->ssl, identity->certificate) &&
                          SSL_CTX_use_PrivateKey(context->ssl, identity->key)));
}

struct dtls_options dtls_default_options(const struct identity *identity, bool server,
                                         bool prefer_chacha20)
{
    struct dtls_options options = {.server = server, .identity = identity, .suite_count = 2};
    options.suites[prefer_chacha20 ? 1 : 0] = SUITE_ECDSA_AES128_GCM;
    options.suites[prefer_chacha20 ? 0 : 1] = SUITE_ECDSA_CHACHA20;
    return options;
}

struct dtls_options dtls_probing_options(enum trust trust, const char *host)
{
    struct dtls_options options = {.trust = trust, .host = host, .suite_count = SUITE_COUNT};
    for (enum suite_id id = 0; id < SUITE_COUNT; id++)
        options.suites[id] = id;
    return options;
}

struct dtls_context *dtls_context_new(const struct dtls_options *options, struct error *error)
{
    if (options->identity && !is_p256(options->identity->key)) {
        error_set(error, EXIT_USAGE,
                  "the private key is of a kind that the suites cannot use: "
                  "it must be an ECDSA key on P-256");
        return NULL;
    }
    struct dtls_context *context = calloc(1, sizeof *context);
    if (context) {
        context->options = *options;
        context->options.identity = NULL;
    }
    if (!context || !set_up(context, options->identity)) {
        const char *reason = ERR_reason_error_string(ERR_peek_error());
        error_set(error, EXIT_FAILURE, "OpenSSL cannot set up DTLS: %s",
                  reason ? reason : "out of memory");
    } else if (options->trust != TRUST_AUTHORITY ||
               load_authorities(context->ssl, options->authorities, error)) {
        return context;
    }
    ERR_clear_error();
    dtls_context_free(context);
    return NULL;
}

void dtls_context_free(struct dtls_context *context)
{
    if (!context)
        return;
    SSL_CTX_free(context->ssl);
    BIO_meth_free(context->transport);
    free(context);
}
