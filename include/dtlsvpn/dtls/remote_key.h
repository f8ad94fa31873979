/* A P-256 key that OpenSSL can sign with, although its private half is somewhere else. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <openssl/types.h>

/* SHA-256. */
struct digest {
    uint8_t bytes[32];
};

/* ECDSA, in DER. */
struct signature {
    size_t size;
    uint8_t bytes[72];
};

/* Is called on the thread that needs the signature, and may take its time. */
struct signer {
    bool (*sign)(void *context, const struct digest *digest, struct signature *signature);
    void *context;
};

/* Starts zeroed. */
struct remote_key {
    EVP_PKEY *key; /* only for signing with SHA-256, and for comparing */
    OSSL_LIB_CTX *library;
    OSSL_PROVIDER *provider;
};

/* Call remote_key_close() after a failure too. */
MUST_CHECK bool remote_key_open(struct remote_key *remote, EVP_PKEY *public_key,
                                struct signer signer);
/* Only once nothing else holds the key. */
void remote_key_close(struct remote_key *remote);
