/* A client's request to have its key registered or certified: PKCS#10, RFC 2986. */
#pragma once

#include "dtlsvpn/dtls/identity.h"

struct key_request {
    EVP_PKEY *key; /* the public half */
    struct pin pin;
    X509_NAME *subject;
    char name[PEER_NAME_MAX + 1]; /* its one common name, or empty */
};

/* PEM text to be freed with OPENSSL_free(), for a client's certificate with that common name. */
MUST_CHECK char *key_request_make(const struct identity *identity, const char *name,
                                  struct error *error);

/* Fails unless the request is signed by its own key. */
MUST_CHECK bool key_request_read(struct key_request *request, const char *pem, struct error *error);

/* Accepts a zeroed request. */
void key_request_free(struct key_request *request);
