/* Sets up ordinary TLS, with nothing that would make it stand out or cost memory. */
#include "dtlsvpn/dtls/tls_context.h"

#include "dtlsvpn/dtls/identity.h"

#include <stdlib.h>

static bool give_identity(SSL_CTX *context, struct error *error)
{
    struct identity identity = {0};
    bool done = identity_generate(&identity, error) &&
                ((SSL_CTX_use_certificate(context, identity.certificate) &&
                  SSL_CTX_use_PrivateKey(context, identity.key)) ||
                 fail(error, "OpenSSL refuses a P-256 key for TLS over TCP"));
    identity_free(&identity);
    return done;
}

SSL_CTX *tls_context_new(bool server, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(server ? TLS_server_method() : TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION)) {
        error_set(error, EXIT_FAILURE, "OpenSSL cannot set up TLS over TCP");
    } else if (!server || give_identity(context, error)) {
        SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF |
                                         (server ? SSL_OP_NO_TICKET : 0));
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_verify(context, SSL_VERIFY_NONE, NULL);
        /* Without the retry, a stream of TLS's own messages cannot keep one read from returning. */
        SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
                                      SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_NO_AUTO_CHAIN);
        return context;
    }
    SSL_CTX_free(context);
    return NULL;
}
