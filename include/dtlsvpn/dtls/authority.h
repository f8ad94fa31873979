/* A site's certificate authorities and their revocation lists. */
#pragma once

#include "dtlsvpn/dtls/identity.h"
#include "dtlsvpn/dtls/revocation.h"

#include <openssl/x509.h>

struct authority {
    STACK_OF(X509) * certificates;
    /* Those of the file. If there is any, a client's issuer must have a current one among them. */
    STACK_OF(X509_CRL) * crls;
    size_t foreign_crls; /* left out: they have the name of a CA that has not signed them */
    struct revocations revocations;
};

/* From PEM blocks of certificates and CRLs. Fails if there are CRLs, and none is theirs. */
MUST_CHECK struct authority *authority_new(const char *pem, struct error *error);
/* Accepts NULL. */
void authority_free(struct authority *authority);

/* Runs a check that libssl has prepared, and leaves its verdict there. */
MUST_CHECK bool authority_verify(const struct authority *authority, X509_STORE_CTX *check,
                                 enum holder holder);

/* Why a handshake would refuse the identity's certificate and chain, whatever the date, or NULL. A
 * server's needs `name`. */
const char *authority_try(const struct authority *authority, const struct identity *identity,
                          enum holder holder, const char *name);

/* Why a chain that once passed no longer counts, or NULL. It checks no signature while the
 * chain stands, so it is quick enough for the thread that moves the data. */
const char *authority_distrust_reason(const struct authority *authority,
                                      const STACK_OF(X509) * chain);

/* Has a check require `name`, an address or a host, among a certificate's alternative names. */
MUST_CHECK bool authority_require_name(X509_VERIFY_PARAM *parameters, const char *name);
