/* What the programs on Mbed TLS share: one end of a DTLS connection that judges no certificate. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/ssl.h>
#include <mbedtls/timing.h>

enum { END_IDENTITIES_MAX = 2 };

struct end {
    mbedtls_entropy_context entropy;
    mbedtls_ctr_drbg_context random;
    mbedtls_x509_crt certificates[END_IDENTITIES_MAX];
    mbedtls_pk_context keys[END_IDENTITIES_MAX];
    size_t identity_count;
    mbedtls_ssl_config config;
    mbedtls_ssl_context ssl;
    mbedtls_timing_delay_context timer;
};

/* Turns a result of Mbed TLS into an error. */
MUST_CHECK bool check(int result, const char *step, struct error *error);

/* `role` is MBEDTLS_SSL_IS_CLIENT or _SERVER. Needs end_free() even if it fails. */
MUST_CHECK bool end_init(struct end *end, int role, struct error *error);
void end_free(struct end *end);

/* From a PEM file with a certificate and its key. */
MUST_CHECK bool end_add_identity(struct end *end, const char *file, struct error *error);

/* Once `config` is complete. */
MUST_CHECK bool end_start(struct end *end, bool with_cid, struct error *error);
