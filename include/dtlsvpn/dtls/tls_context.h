/* The TLS around datagrams that go over TCP. It is there to pass middleboxes, and nothing depends
 * on it: a client accepts any certificate, and the DTLS inside authenticates both ends. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <openssl/ssl.h>

/* A server's has a new key, in a certificate that says nothing about its owner. For SSL_CTX_free().
 */
MUST_CHECK SSL_CTX *tls_context_new(bool server, struct error *error);
