/* Has GnuTLS send our hello extensions, and reads the peer's from its hello. */
#include "state.h"

#include "dtlsvpn/dtls/hello.h"

static int send_extension(gnutls_session_t session, enum extension_type type, gnutls_buffer_t out)
{
    const struct engine *engine = gnu.session_get_ptr(session);
    uint8_t body[1 + CID_MAX];
    struct writer writer = writer_of(body, sizeof body);
    if (!extension_write(&engine->extensions, type, engine->context->options.server, &writer))
        return 0;
    if (writer.size == 0)
        return GNUTLS_E_INT_RET_0; /* its word for an empty body */
    return gnu.buffer_append_data(out, body, writer.size) ?: (int)writer.size;
}

/* A callback is not told its type. */
static int send_heartbeat(gnutls_session_t session, gnutls_buffer_t out)
{
    return send_extension(session, EXTENSION_HEARTBEAT, out);
}

static int send_cid(gnutls_session_t session, gnutls_buffer_t out)
{
    return send_extension(session, EXTENSION_CID, out);
}

static int send_routability(gnutls_session_t session, gnutls_buffer_t out)
{
    return send_extension(session, EXTENSION_ROUTABILITY, out);
}

static int send_tunnel(gnutls_session_t session, gnutls_buffer_t out)
{
    return send_extension(session, EXTENSION_TUNNEL, out);
}

static int already_read(gnutls_session_t session, const uint8_t *body, size_t size)
{
    (void)session, (void)body, (void)size;
    return 0;
}

/* Runs before GnuTLS sends or takes any message. */
static int watch_hellos(gnutls_session_t session, unsigned type, unsigned when, unsigned incoming,
                        const gnutls_datum_t *message)
{
    (void)when;
    struct engine *engine = gnu.session_get_ptr(session);
    bool server = engine->context->options.server;
    enum handshake_type peers = server ? HANDSHAKE_CLIENT_HELLO : HANDSHAKE_SERVER_HELLO;
    if (!incoming || type != peers)
        return 0;
    struct hello hello;
    if (!hello_read_body(reader_of(gnu_bytes(*message)), peers, &hello) || !hello.complete ||
        !hello_read_extensions(&hello, peers, &engine->extensions))
        return GNUTLS_E_RECEIVED_ILLEGAL_PARAMETER;
    gnu_engine(engine)->has_hello = true;
    if (server && extensions_have_key_exchange(&engine->extensions)) /* that has the certificate */
        gnu.certificate_server_set_request(session, GNUTLS_CERT_IGNORE);
    return 0;
}

static int add(gnutls_session_t session, enum extension_type type, gnutls_ext_send_func send)
{
    return gnu.session_ext_register(
        session, "dtlsvpn", (int)type, GNUTLS_EXT_TLS, already_read, send, NULL, NULL, NULL,
        GNUTLS_EXT_FLAG_CLIENT_HELLO | GNUTLS_EXT_FLAG_TLS12_SERVER_HELLO);
}

bool gnu_add_extensions(const struct engine *engine)
{
    gnutls_session_t session = gnu_engine(engine)->session;
    gnu.handshake_set_hook_function(session, GNUTLS_HANDSHAKE_ANY, GNUTLS_HOOK_PRE, watch_hellos);
    /* A GnuTLS with heartbeats of its own sends the same extension. It gets no such record. */
    int heartbeat = add(session, EXTENSION_HEARTBEAT, send_heartbeat);
    if (heartbeat == GNUTLS_E_ALREADY_REGISTERED && engine->extensions.outermost)
        gnu.heartbeat_enable(session, GNUTLS_HB_PEER_ALLOWED_TO_SEND);
    return (heartbeat == 0 || heartbeat == GNUTLS_E_ALREADY_REGISTERED) &&
           add(session, EXTENSION_CID, send_cid) == 0 &&
           add(session, EXTENSION_ROUTABILITY, send_routability) == 0 &&
           add(session, EXTENSION_TUNNEL, send_tunnel) == 0;
}
