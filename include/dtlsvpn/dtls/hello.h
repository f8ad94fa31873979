/* As much of the hello messages as is needed before libssl sees them, or without it. */
#pragma once

#include "dtlsvpn/dtls/record.h"

enum handshake_type {
    HANDSHAKE_CLIENT_HELLO = 1,
    HANDSHAKE_SERVER_HELLO = 2,
    HANDSHAKE_VERIFY_REQUEST = 3,
};

enum { HELLO_RANDOM_SIZE = 32 };

struct client_hello {
    struct bytes random;
    struct bytes cookie;
    struct bytes before_cookie; /* the version, the random and the session ID */
};

/* Whether a record begins with a ClientHello, or with its first fragment. */
MUST_CHECK bool client_hello_read(const struct record *record, struct client_hello *hello);

/* A whole record with a HelloVerifyRequest that answers the ClientHello in `request`. */
void hello_write_verify_request(struct writer *writer, const struct record *request,
                                struct bytes cookie);
