/* The callbacks and the memory transport that tie libssl to an engine. */
#include "engine.h"

#include "trust.h"

#include "dtlsvpn/dtls/flight.h"

#include <limits.h>
#include <stdlib.h>

enum {
    /* libssl overshoots its MTU a little, and knows nothing of the CID. */
    OUTERMOST_MTU = FLIGHT_DATAGRAM_NARROW - 64,
    /* Leaves room for three layers around it, of the costliest suites. */
    INNER_MTU = 256,
};

static int transport_read(BIO *bio, char *out, int capacity)
{
    struct engine *engine = BIO_get_data(bio);
    size_t size = MIN(engine->input.size, (size_t)capacity);
    BIO_clear_retry_flags(bio);
    if (size == 0) {
        BIO_set_retry_read(bio);
        return -1;
    }
    memcpy(out, engine->input.data, size);
    engine->input.size = 0;
    return (int)size;
}

static int transport_write(BIO *bio, const char *data, int size)
{
    struct span *output = &((struct engine *)BIO_get_data(bio))->output;
    uint8_t *grown = realloc(output->data, output->size + (size_t)size);
    if (!grown)
        return -1;
    memcpy(grown + output->size, data, (size_t)size);
    *output = (struct span){grown, output->size + (size_t)size};
    return size;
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
    struct writer writer = writer_of(engine->extension_body, sizeof engine->extension_body);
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
    ((struct engine *)engine)->encrypt_then_mac |= type == TLSEXT_TYPE_encrypt_then_mac;
    ((struct engine *)engine)->extended_master_secret |= type == TLSEXT_TYPE_extended_master_secret;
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

bool engine_prepare_context(struct dtls_context *context)
{
    static const enum extension_type types[] = {EXTENSION_HEARTBEAT, EXTENSION_CID,
                                                EXTENSION_ROUTABILITY, EXTENSION_TUNNEL};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!SSL_CTX_add_custom_ext(context->ssl, types[i],
                                    SSL_EXT_CLIENT_HELLO | SSL_EXT_TLS1_2_SERVER_HELLO,
                                    add_extension, NULL, NULL, parse_extension, NULL))
            return false;
    SSL_CTX_set_cookie_verify_cb(context->ssl, cookie_was_checked);

    context->transport = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "dtlsvpn");
    return context->transport && BIO_meth_set_read(context->transport, transport_read) &&
           BIO_meth_set_write(context->transport, transport_write) &&
           BIO_meth_set_ctrl(context->transport, transport_control);
}

bool engine_start(struct engine *engine, const struct dtls_context *context)
{
    if (!CRYPTO_THREAD_read_lock(context->identity_lock))
        return false;
    engine->ssl = SSL_new(context->ssl);
    CRYPTO_THREAD_unlock(context->identity_lock);
    BIO *bio = engine->ssl ? BIO_new(context->transport) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, engine);
    BIO_set_init(bio, 1);
    SSL_set_bio(engine->ssl, bio, bio);
    DTLS_set_timer_cb(engine->ssl, never_retransmit);
    SSL_set_tlsext_debug_callback(engine->ssl, record_extension);
    SSL_set_tlsext_debug_arg(engine->ssl, engine);
    if (context->options.server)
        SSL_set_accept_state(engine->ssl);
    else
        SSL_set_connect_state(engine->ssl);
    return SSL_set_app_data(engine->ssl, engine) && trust_prepare_engine(engine, context) &&
           SSL_set_mtu(engine->ssl, engine->extensions.outermost ? OUTERMOST_MTU : INNER_MTU) &&
           (!context->server_name || SSL_set_tlsext_host_name(engine->ssl, context->server_name));
}

void engine_stop(struct engine *engine)
{
    SSL_free(engine->ssl);
    free(engine->output.data);
    sk_X509_pop_free(engine->chain, X509_free);
    engine->chain = NULL;
    OPENSSL_cleanse(&engine->expected, sizeof engine->expected);
    OPENSSL_cleanse(&engine->next, sizeof engine->next);
    engine->ssl = NULL;
    engine->output = (struct span){0};
}

bool engine_skip_cookie(struct engine *engine, struct bytes record)
{
    engine->input = record;
    BIO_ADDR *unused = BIO_ADDR_new();
    bool done = unused && DTLSv1_listen(engine->ssl, unused) > 0;
    BIO_ADDR_free(unused);
    return done;
}

enum engine_result engine_step(struct engine *engine, struct bytes record)
{
    engine->input = record;
    int result = SSL_do_handshake(engine->ssl);
    if (result == 1)
        return ENGINE_DONE;
    return SSL_get_error(engine->ssl, result) == SSL_ERROR_WANT_READ ? ENGINE_WAITING
                                                                     : ENGINE_FAILED;
}

bool engine_key_source(const struct engine *engine, struct key_source *source)
{
    const SSL_SESSION *session = SSL_get_session(engine->ssl);
    const SSL_CIPHER *cipher = SSL_get_pending_cipher(engine->ssl);
    if (!session || !cipher ||
        SSL_SESSION_get_master_key(session, source->master_secret, sizeof source->master_secret) !=
            sizeof source->master_secret)
        return false;
    SSL_get_client_random(engine->ssl, source->client_random, sizeof source->client_random);
    SSL_get_server_random(engine->ssl, source->server_random, sizeof source->server_random);
    source->suite = suite_find(SSL_CIPHER_get_protocol_id(cipher));
    return source->suite != NULL;
}

const struct group *engine_group(const struct engine *engine, const struct suite *suite)
{
    if (suite->exchange == EXCHANGE_ECDHE)
        return group_of_nid((int)SSL_get_negotiated_group(engine->ssl));
    if (SSL_is_server(engine->ssl)) /* it dictates a finite field */
        return ((const struct dtls_context *)SSL_CTX_get_app_data(SSL_get_SSL_CTX(engine->ssl)))
            ->group;
    EVP_PKEY *key = NULL;
    char name[32] = "";
    if (suite->exchange == EXCHANGE_DHE && SSL_get_peer_tmp_key(engine->ssl, &key))
        EVP_PKEY_get_group_name(key, name, sizeof name, NULL);
    EVP_PKEY_free(key);
    return group_named(name);
}
