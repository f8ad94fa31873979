/* The TLS libraries. One of them does all the cryptography of a layer: doc/layers.md. */
#pragma once

#include "dtlsvpn/base/error.h"

enum library { LIBRARY_OPENSSL, LIBRARY_GNUTLS, LIBRARY_COUNT };

/* As in files and in the status: "openssl" or "gnutls". */
const char *library_name(enum library library);
/* For people: "OpenSSL" or "GnuTLS". */
const char *library_title(enum library library);

/* GnuTLS is loaded at the first call, which must come before a sandbox closes. The error says what
 * to install. */
MUST_CHECK bool library_load(enum library library, struct error *error);

/* From a loaded library's generator. */
MUST_CHECK bool library_random(enum library library, void *out, size_t size);
