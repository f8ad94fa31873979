/* As much of the hello messages as is needed before a library sees them, or without it. */
#pragma once

#include "dtlsvpn/dtls/record.h"

enum handshake_type {
    HANDSHAKE_CLIENT_HELLO = 1,
    HANDSHAKE_SERVER_HELLO = 2,
    HANDSHAKE_VERIFY_REQUEST = 3,
    HANDSHAKE_CERTIFICATE = 11,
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

/* What an observer can learn from either hello. */
struct hello {
    uint16_t version;
    struct bytes random;
    uint16_t suite; /* the server's choice */
    bool complete;  /* false if the extensions go on in another fragment */
    struct bytes extensions;
};

/* Whether a record begins with a ClientHello or a ServerHello, as `type` says. */
MUST_CHECK bool hello_read(const struct record *record, enum handshake_type type,
                           struct hello *hello);
/* The same for the message without its header. */
MUST_CHECK bool hello_read_body(struct reader reader, enum handshake_type type,
                                struct hello *hello);

struct extensions;

/* Takes in those of a complete hello's extensions that are ours, as the hello's receiver would.
 * False if one is invalid. */
MUST_CHECK bool hello_read_extensions(const struct hello *hello, enum handshake_type type,
                                      struct extensions *extensions);
