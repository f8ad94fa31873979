/* Runs a GnuTLS session on an engine's records. */
#include "state.h"

#include "dtls/failure.h"

#include <errno.h>
#include <stdlib.h>

/* GnuTLS's timers read the real clock, and its repeats would reuse our nonces. Flights are sent
 * again by their owner instead, and every handshake ends long before this runs out. */
enum { NEVER_MS = 1 << 30 };

enum { TLS_PLAINTEXT_MAX = 1 << 14 };

static ssize_t pull(gnutls_transport_ptr_t engine, void *out, size_t capacity)
{
    size_t size = engine_read(engine, (struct span){out, capacity});
    if (size > 0)
        return (ssize_t)size;
    errno = EAGAIN;
    return -1;
}

static int has_input(gnutls_transport_ptr_t engine, unsigned timeout_ms)
{
    (void)timeout_ms;
    return ((const struct engine *)engine)->input.size > 0;
}

static ssize_t push(gnutls_transport_ptr_t engine, const void *records, size_t size)
{
    return engine_write(engine, (struct bytes){records, size}) ? (ssize_t)size : -1;
}

bool gnu_engine_start(struct engine *engine)
{
    bool server = engine->context->options.server;
    struct gnu_engine *own = engine->state = calloc(1, sizeof *own);
    gnutls_session_t session; /* record_order.c and handshake.c drop what is repeated */
    if (!own || gnu.init(&session, (server ? GNUTLS_SERVER : GNUTLS_CLIENT) | GNUTLS_DATAGRAM |
                                       GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS |
                                       GNUTLS_NO_REPLAY_PROTECTION) < 0)
        return false;
    own->session = session;
    gnu.session_set_ptr(session, engine);
    gnu.transport_set_ptr(session, engine);
    gnu.transport_set_pull_function(session, pull);
    gnu.transport_set_pull_timeout_function(session, has_input);
    gnu.transport_set_push_function(session, push);
    gnu.dtls_set_timeouts(session, NEVER_MS, NEVER_MS);
    gnu.dtls_set_mtu(session, engine_mtu(engine));
    return gnu.priority_set(session, gnu_context(engine->context)->priority) == 0 &&
           gnu_add_extensions(engine) && gnu_add_credentials(engine);
}

void gnu_engine_stop(struct engine *engine)
{
    struct gnu_engine *own = gnu_engine(engine);
    if (own->session)
        gnu.deinit(own->session);
    gnu_free_credentials(own);
    record_order_clear(&own->order);
    free(own);
}

/* RFC 6347, 4.2.2: the ServerHello has the number of the ClientHello that it answers. */
bool gnu_skip_cookie(struct engine *engine, const struct record *hello)
{
    struct reader reader = reader_of(span_bytes(hello->body));
    read_bytes(&reader, 1 + 3); /* the message's type and length */
    uint16_t number = read_u16(&reader);
    if (number == 0)
        return false;
    gnutls_dtls_prestate_st state = {.hsk_read_seq = number, .hsk_write_seq = number - 1U};
    gnu_engine(engine)->order.next_message = number;
    gnu.dtls_prestate_set(gnu_engine(engine)->session, &state);
    return true;
}

/* A last defence: no handshake with certificates ends unless the peer's has been judged. */
static bool lacks_peer(const struct engine *engine)
{
    const struct dtls_context *context = engine->context;
    return dtls_context_proof(context) != PROOF_PSK && !pin_is_set(&engine->peer) &&
           !(context->options.server && extensions_have_key_exchange(&engine->extensions));
}

/* The peer's last message before its ChangeCipherSpec. */
static uint8_t last_in_clear(const struct engine *engine)
{
    if (!engine->context->options.server)
        return GNUTLS_HANDSHAKE_SERVER_HELLO_DONE;
    return pin_is_set(&engine->peer) ? GNUTLS_HANDSHAKE_CERTIFICATE_VERIFY
                                     : GNUTLS_HANDSHAKE_CLIENT_KEY_EXCHANGE;
}

/* Until GnuTLS has a flight to send, or nothing more is due. */
static int run(struct engine *engine, struct bytes record)
{
    struct gnu_engine *own = gnu_engine(engine);
    if (record.size == 0)
        return gnu.handshake(own->session);
    if (failure_chain_is_too_long(record))
        return GNUTLS_E_HANDSHAKE_TOO_LARGE;
    if (!record_order_add(&own->order, record))
        return GNUTLS_E_MEMORY_ERROR;
    int result = GNUTLS_E_AGAIN;
    while (result < 0 && !gnu.error_is_fatal(result) && engine->output.size == 0 &&
           (engine->input = record_order_next(&own->order, last_in_clear(engine))).size > 0)
        result = gnu.handshake(own->session);
    return result;
}

enum engine_result gnu_step(struct engine *engine, struct bytes record)
{
    struct gnu_engine *own = gnu_engine(engine);
    own->result = run(engine, record);
    if (own->result == 0 && lacks_peer(engine))
        own->result = GNUTLS_E_NO_CERTIFICATE_FOUND;
    if (own->result == 0)
        return ENGINE_DONE;
    if (!gnu.error_is_fatal(own->result))
        return ENGINE_WAITING;
    engine->output.size = 0;
    if (own->result == GNUTLS_E_NO_CERTIFICATE_FOUND ||
        own->result == GNUTLS_E_CERTIFICATE_REQUIRED) {
        own->has_refused = true; /* with the alert of RFC 5246, 7.4.6 */
        refuse(&own->refusal, ALERT_HANDSHAKE_FAILURE,
               failure_of(FAULT_OTHER, "the peer did not return a certificate"));
    }
    if (own->has_refused)
        gnu.alert_send(own->session, GNUTLS_AL_FATAL,
                       (gnutls_alert_description_t)own->refusal.alert);
    else if (own->result != GNUTLS_E_FATAL_ALERT_RECEIVED)
        gnu.alert_send_appropriate(own->session, own->result);
    return ENGINE_FAILED;
}

struct handshake_failure gnu_explain(struct engine *engine, struct bytes record, bool has_keys)
{
    const struct gnu_engine *own = gnu_engine(engine);
    if (own->has_refused)
        return own->refusal.failure;
    if (failure_chain_is_too_long(record))
        return failure_of_long_chain();
    if (own->result == GNUTLS_E_FATAL_ALERT_RECEIVED)
        return failure_of_library_alert(engine, (int)gnu.alert_get(own->session), has_keys);
    if (engine->context->options.server &&
        (own->result == GNUTLS_E_NO_CIPHER_SUITES || own->result == GNUTLS_E_UNKNOWN_CIPHER_SUITE))
        return failure_of_offer(engine);
    return failure_of(FAULT_OTHER, "GnuTLS says: %s", gnu.strerror(own->result));
}

struct agreement gnu_agreement(const struct engine *engine)
{
    const struct gnu_engine *own = gnu_engine(engine);
    if (!own->has_hello)
        return (struct agreement){0};
    size_t record_max = gnu.record_get_max_size(own->session);
    struct agreement agreement = {
        .has_suite = true,
        .encrypt_then_mac = gnu.session_etm_status(own->session),
        .extended_master_secret = gnu.session_ext_master_secret_status(own->session),
        .fragment_max = record_max < TLS_PLAINTEXT_MAX ? (uint16_t)record_max : 0};
    gnutls_group_t group = gnu.group_get(own->session);
    for (size_t i = 0; engine->context->group && group != GNUTLS_GROUP_INVALID && group_at(i); i++)
        if (gnu_group(group_at(i)) == group)
            agreement.group = group_at(i);
    return agreement;
}

/* GnuTLS shows zeros until it has the secret: a server does at the client's ChangeCipherSpec. */
bool gnu_key_source(const struct engine *engine, struct key_source *source)
{
    static const uint8_t zeros[sizeof source->master_secret];
    gnutls_session_t session = gnu_engine(engine)->session;
    gnutls_datum_t secret, client, server;
    gnu.session_get_master_secret(session, &secret);
    gnu.session_get_random(session, &client, &server);
    if (secret.size != sizeof zeros || gnu.memcmp(secret.data, zeros, sizeof zeros) == 0)
        return false;
    source->suite = engine->context->suite;
    memcpy(source->master_secret, secret.data, sizeof source->master_secret);
    memcpy(source->client_random, client.data, sizeof source->client_random);
    memcpy(source->server_random, server.data, sizeof source->server_random);
    return true;
}
