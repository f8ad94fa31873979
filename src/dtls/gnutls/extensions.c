/* Has GnuTLS send and take our hello extensions. Its callbacks are not told the type, so each type
 * has a pair of its own. */
#include "state.h"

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

static int take_extension(gnutls_session_t session, enum extension_type type, struct bytes body)
{
    struct engine *engine = gnu.session_get_ptr(session);
    bool server = engine->context->options.server;
    if (!extension_read(&engine->extensions, type, server, body))
        return GNUTLS_E_RECEIVED_ILLEGAL_PARAMETER;
    if (server &&
        extensions_have_key_exchange(&engine->extensions)) /* the certificate is in that */
        gnu.certificate_server_set_request(session, GNUTLS_CERT_IGNORE);
    return 0;
}

#define CALLBACKS(name, type)                                                                      \
    static int send_##name(gnutls_session_t session, gnutls_buffer_t out)                          \
    {                                                                                              \
        return send_extension(session, type, out);                                                 \
    }                                                                                              \
    static int take_##name(gnutls_session_t session, const uint8_t *body, size_t size)             \
    {                                                                                              \
        return take_extension(session, type, (struct bytes){body, size});                          \
    }

CALLBACKS(heartbeat, EXTENSION_HEARTBEAT)
CALLBACKS(cid, EXTENSION_CID)
CALLBACKS(routability, EXTENSION_ROUTABILITY)
CALLBACKS(tunnel, EXTENSION_TUNNEL)

static bool add(gnutls_session_t session, enum extension_type type, gnutls_ext_recv_func take,
                gnutls_ext_send_func send)
{
    unsigned flags = GNUTLS_EXT_FLAG_OVERRIDE_INTERNAL | GNUTLS_EXT_FLAG_CLIENT_HELLO |
                     GNUTLS_EXT_FLAG_TLS12_SERVER_HELLO;
    return gnu.session_ext_register(session, "dtlsvpn", (int)type, GNUTLS_EXT_TLS, take, send, NULL,
                                    NULL, NULL, flags) == 0;
}

bool gnu_add_extensions(gnutls_session_t session)
{
    return add(session, EXTENSION_HEARTBEAT, take_heartbeat, send_heartbeat) &&
           add(session, EXTENSION_CID, take_cid, send_cid) &&
           add(session, EXTENSION_ROUTABILITY, take_routability, send_routability) &&
           add(session, EXTENSION_TUNNEL, take_tunnel, send_tunnel);
}
