/* The CRLs that a layer's CAs have signed, and which certificates they revoke. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <openssl/x509.h>

struct crl {
    X509_CRL *parsed;
    struct span der;
    uint32_t id;   /* the start of its SHA-256, by which a client asks for it */
    int signer;    /* its index among the CAs */
    bool received; /* from a server, not from a file */
};

struct revocations {
    const STACK_OF(X509) * cas;
    bool *revoked_cas; /* for each: by a CRL, or with the CA above it */
    struct crl *crls;
    size_t crl_count;
};

/* `cas` must outlive it. Fails without memory; call revocations_free() then too. */
MUST_CHECK bool revocations_init(struct revocations *revocations, const STACK_OF(X509) * cas);
/* Accepts zeroed ones. */
void revocations_free(struct revocations *revocations);

enum crl_result {
    CRL_ADDED,
    CRL_FOREIGN, /* none of the CAs has signed it */
    CRL_STALE,   /* it was received, and is no newer than the last that was from its CA */
    CRL_NO_MEMORY,
};

/* A received one replaces the last that was received from its CA. After CRL_ADDED it is the last
 * of `crls`. */
MUST_CHECK enum crl_result revocations_add(struct revocations *revocations, X509_CRL *crl,
                                           bool received);

/* Whether the certificate or the CA that it names as its issuer is revoked. Checks no signature. */
bool revocations_cover(const struct revocations *revocations, X509 *certificate);
/* The same for a chain that has been verified, and ends in one of the CAs. */
bool revocations_cover_chain(const struct revocations *revocations, const STACK_OF(X509) * chain);

/* Whether two certificates are of one CA, which may have been renewed. */
bool is_same_ca(const X509 *a, const X509 *b);
