/* The dates of certificates and CRLs, in Unix time. */
#pragma once

#include <openssl/x509.h>
#include <stdint.h>

/* Also beyond 2038 where time_t has 32 bits. 0 for a malformed date. */
int64_t validity_unix_time(const ASN1_TIME *time);
