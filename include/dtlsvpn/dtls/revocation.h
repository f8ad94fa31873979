/* The CRLs that a layer's CAs have signed, and which certificates they revoke. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <openssl/x509.h>

/* The signer of a CRL that may be from a CA which only a peer sends. It counts for a certificate
 * whose issuer's key has signed it. */
enum { SIGNER_IN_CHAIN = -1 };

struct crl {
    X509_CRL *parsed;
    struct span der;
    uint32_t id;   /* the start of its SHA-256, by which a client asks for it */
    int signer;    /* its index among the CAs, or SIGNER_IN_CHAIN */
    bool received; /* from a server, not from a file */
};

struct revocations {
    STACK_OF(X509) * cas; /* the layer's own, and then those that were learned */
    int trusted;          /* how many are its own */
    bool *revoked_cas;    /* for each: by a CRL, or with the CA above it */
    struct crl *crls;
    size_t crl_count;
};

/* Fails without memory; call revocations_free() then too. */
MUST_CHECK bool revocations_init(struct revocations *revocations, STACK_OF(X509) * cas);
/* Accepts zeroed ones. */
void revocations_free(struct revocations *revocations);

/* Adds a CA that one of the others has issued, so that its CRLs can be received; it is trusted for
 * nothing else. Returns whether it is among them now. */
bool revocations_learn_ca(struct revocations *revocations, X509 *ca);

/* The index of the layer's own CA that is at `index`, or above the one there. */
int revocations_anchor(const struct revocations *revocations, int index);

enum crl_result {
    CRL_ADDED,
    CRL_FOREIGN, /* none of the CAs has signed it, though it was received or has the name of one */
    CRL_STALE,   /* it was received, and is no newer than the last that was from its CA */
    CRL_NO_MEMORY,
};

/* A received one replaces the last that was received from its CA. After CRL_ADDED it is the last
 * of `crls`. */
MUST_CHECK enum crl_result revocations_add(struct revocations *revocations, X509_CRL *crl,
                                           bool received);

/* Whether an end's own certificate or a CA above it is revoked. `chain` may be NULL. */
bool revocations_cover(const struct revocations *revocations, X509 *certificate,
                       const STACK_OF(X509) * chain);
/* The same for a chain that has been verified, and ends in one of the CAs. */
bool revocations_cover_chain(const struct revocations *revocations, const STACK_OF(X509) * chain);

/* Whether two certificates are of one CA, which may have been renewed. */
bool is_same_ca(const X509 *a, const X509 *b);
