/* A site's certificate authorities and their revocation lists. */
#pragma once

#include "dtlsvpn/dtls/identity.h"

#include <openssl/x509.h>

/* Nothing changes it once it is made. */
struct authority {
    STACK_OF(X509) * certificates;
    /* If there is any, a certificate's issuer must have a current one among them. */
    STACK_OF(X509_CRL) * crls;
    size_t foreign_crls; /* left out, since none of the certificates has signed them */
};

/* What a finished check leaves, so that later news can be held against it. Starts zeroed. */
struct voucher {
    X509 *certificate;
    X509 *issuer; /* the authority that its chain ends in */
};

/* From PEM blocks of certificates and CRLs. Fails if there are CRLs, and all are foreign. */
MUST_CHECK struct authority *authority_new(const char *pem, struct error *error);
/* Accepts NULL. */
void authority_free(struct authority *authority);

/* Runs a check that libssl has prepared, and leaves its verdict there. */
MUST_CHECK bool authority_verify(const struct authority *authority, X509_STORE_CTX *check,
                                 enum holder holder);

/* Why a handshake would refuse `certificate`, whatever the date, or NULL. A server's needs `name`.
 */
const char *authority_try(const struct authority *authority, X509 *certificate, enum holder holder,
                          const char *name);

/* Why a certificate that once passed no longer counts, or NULL. It checks no signature, so it is
 * quick enough for the thread that moves the data. */
const char *authority_objection(const struct authority *authority, const struct voucher *voucher);

/* Has a check require `name`, an address or a host, among a certificate's alternative names. */
MUST_CHECK bool authority_require_name(X509_VERIFY_PARAM *parameters, const char *name);

void voucher_free(struct voucher *voucher);
