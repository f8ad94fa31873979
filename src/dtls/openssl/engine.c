/* The callbacks and the memory transport that tie libssl to an engine. */
#include "library.h"

#include <limits.h>
#include <openssl/err.h>
#include <stdlib.h>

static int transport_read(BIO *bio, char *out, int capacity)
{
    size_t size = engine_read(BIO_get_data(bio), (struct span){(uint8_t *)out, (size_t)capacity});
    BIO_clear_retry_flags(bio);
    if (size > 0)
        return (int)size;
    BIO_set_retry_read(bio);
    return -1;
}

static int transport_write(BIO *bio, const char *data, int size)
{
    struct bytes records = {(const uint8_t *)data, (size_t)size};
    return engine_write(BIO_get_data(bio), records) ? size : -1;
}

static long transport_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* NOLINTBEGIN(readability-non-const-parameter): libssl fixes the signature */
static int add_extension(SSL *ssl, unsigned type, unsigned message, const uint8_t **body,
                         size_t *size, X509 *certificate, size_t chain_index, int *alert,
                         void *unused)
{
    (void)message, (void)certificate, (void)chain_index, (void)alert, (void)unused;
    struct engine *engine = SSL_get_app_data(ssl);
    struct openssl_engine *own = openssl_engine(engine);
    struct writer writer = writer_of(own->extension_body, sizeof own->extension_body);
    bool wanted = extension_write(&engine->extensions, type, SSL_is_server(ssl), &writer);
    *body = writer.start;
    *size = writer.size;
    return wanted;
}
/* NOLINTEND(readability-non-const-parameter) */

static int parse_extension(SSL *ssl, unsigned type, unsigned message, const uint8_t *body,
                           size_t size, X509 *certificate, size_t chain_index, int *alert,
                           void *unused)
{
    (void)message, (void)certificate, (void)chain_index, (void)unused;
    struct engine *engine = SSL_get_app_data(ssl);
    if (!extension_read(&engine->extensions, type, SSL_is_server(ssl),
                        (struct bytes){body, size})) {
        *alert = SSL_AD_ILLEGAL_PARAMETER;
        return 0;
    }
    if (type != EXTENSION_TUNNEL || !extensions_have_key_exchange(&engine->extensions))
        return 1;
    /* The client's certificate comes later. No signature covers a CertificateRequest, so the client
     * must have nothing to give to a forged one. */
    if (SSL_is_server(ssl))
        SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
    else
        SSL_certs_clear(ssl);
    return 1;
}

/* libssl has no other way to tell in time whether these were agreed. A server always agrees. */
static void record_extension(SSL *ssl, int client, int type, const uint8_t *body, int size,
                             void *engine)
{
    (void)ssl, (void)client, (void)body, (void)size;
    openssl_engine(engine)->encrypt_then_mac |= type == TLSEXT_TYPE_encrypt_then_mac;
    openssl_engine(engine)->extended_master_secret |= type == TLSEXT_TYPE_extended_master_secret;
}

static int cookie_was_checked(SSL *ssl, const uint8_t *cookie, unsigned size)
{
    (void)ssl, (void)cookie, (void)size;
    return 1;
}

/* libssl's timer reads the real clock, and its repeats would reuse our nonces. Flights are sent
 * again by their owner instead, and every handshake ends long before this runs out. */
static unsigned never_retransmit(SSL *ssl, unsigned previous_us)
{
    (void)ssl, (void)previous_us;
    return UINT_MAX;
}

bool openssl_prepare_engines(struct dtls_context *context)
{
    struct openssl_context *own = openssl_context(context);
    static const enum extension_type types[] = {EXTENSION_HEARTBEAT, EXTENSION_CID,
                                                EXTENSION_ROUTABILITY, EXTENSION_TUNNEL};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!SSL_CTX_add_custom_ext(own->ssl, types[i],
                                    SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_2_SERVER_HELLO,
                                    add_extension, NULL, NULL, parse_extension, NULL))
            return false;
    SSL_CTX_set_cookie_verify_cb(own->ssl, cookie_was_checked);

    own->transport = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "dtlsvpn");
    return own->transport && BIO_meth_set_read(own->transport, transport_read) &&
           BIO_meth_set_write(own->transport, transport_write) &&
           BIO_meth_set_ctrl(own->transport, transport_control);
}

bool openssl_engine_start(struct engine *engine)
{
    const struct openssl_context *shared = openssl_context(engine->context);
    struct openssl_engine *own = engine->state = calloc(1, sizeof *own);
    if (!own)
        return false;
    SSL *ssl = own->ssl = SSL_new(shared->ssl);
    BIO *bio = ssl ? BIO_new(shared->transport) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, engine);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    DTLS_set_timer_cb(ssl, never_retransmit);
    SSL_set_tlsext_debug_callback(ssl, record_extension);
    SSL_set_tlsext_debug_arg(ssl, engine);
    if (engine->context->options.server)
        SSL_set_accept_state(ssl);
    else
        SSL_set_connect_state(ssl);
    return SSL_set_app_data(ssl, engine) && openssl_set_psk_hint(engine) &&
           SSL_set_mtu(ssl, (long)engine_mtu(engine)) &&
           (!shared->server_name || SSL_set_tlsext_host_name(ssl, shared->server_name));
}

void openssl_engine_stop(struct engine *engine)
{
    SSL_free(openssl_engine(engine)->ssl);
    free(engine->state);
    ERR_clear_error();
}

bool openssl_skip_cookie(struct engine *engine, const struct record *hello)
{
    engine->input = span_bytes(hello->whole);
    BIO_ADDR *unused = BIO_ADDR_new();
    bool done = unused && DTLSv1_listen(openssl_engine(engine)->ssl, unused) > 0;
    BIO_ADDR_free(unused);
    return done;
}

enum engine_result openssl_step(struct engine *engine, struct bytes record)
{
    SSL *ssl = openssl_engine(engine)->ssl;
    engine->input = record;
    ERR_clear_error();
    int result = SSL_do_handshake(ssl);
    if (result == 1)
        return ENGINE_DONE;
    return SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ ? ENGINE_WAITING : ENGINE_FAILED;
}

static const struct suite *pending_suite(const SSL *ssl)
{
    const SSL_CIPHER *cipher = SSL_get_pending_cipher(ssl);
    return cipher ? suite_find(SSL_CIPHER_get_protocol_id(cipher)) : NULL;
}

bool openssl_key_source(const struct engine *engine, struct key_source *source)
{
    const SSL *ssl = openssl_engine(engine)->ssl;
    const SSL_SESSION *session = SSL_get_session(ssl);
    source->suite = pending_suite(ssl);
    if (!session || !source->suite ||
        SSL_SESSION_get_master_key(session, source->master_secret, sizeof source->master_secret) !=
            sizeof source->master_secret)
        return false;
    SSL_get_client_random(ssl, source->client_random, sizeof source->client_random);
    SSL_get_server_random(ssl, source->server_random, sizeof source->server_random);
    return true;
}

static const struct group *group_of(const struct engine *engine, const struct suite *suite)
{
    SSL *ssl = openssl_engine(engine)->ssl;
    if (suite->exchange == EXCHANGE_ECDHE)
        return group_of_nid((int)SSL_get_negotiated_group(ssl));
    if (SSL_is_server(ssl)) /* it dictates a finite field */
        return engine->context->group;
    EVP_PKEY *key = NULL;
    char name[32] = "";
    if (suite->exchange == EXCHANGE_DHE && SSL_get_peer_tmp_key(ssl, &key))
        EVP_PKEY_get_group_name(key, name, sizeof name, NULL);
    EVP_PKEY_free(key);
    return group_named(name);
}

/* libssl agrees to this whenever a client asks. */
static uint16_t fragment_max(const SSL *ssl)
{
    uint8_t code = SSL_SESSION_get_max_fragment_length(SSL_get_session(ssl));
    bool agreed = code >= TLSEXT_max_fragment_length_512 && code <= TLSEXT_max_fragment_length_4096;
    return (uint16_t)(agreed ? 256U << code : 0);
}

struct agreement openssl_agreement(const struct engine *engine)
{
    const struct openssl_engine *own = openssl_engine(engine);
    const struct suite *suite = pending_suite(own->ssl);
    if (!suite)
        return (struct agreement){0};
    return (struct agreement){.has_suite = true,
                              .encrypt_then_mac = own->encrypt_then_mac,
                              .extended_master_secret = own->extended_master_secret,
                              .group = group_of(engine, suite),
                              .fragment_max = fragment_max(own->ssl)};
}
