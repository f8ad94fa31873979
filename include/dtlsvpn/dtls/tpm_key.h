/* A key that only one TPM can use, as it is kept outside that TPM. Nothing here talks to one. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/error.h"

#include <openssl/types.h>

#define TPM_KEY_LABEL "TSS2 PRIVATE KEY"

/* The content of one of the TPM's sized buffers. */
struct tpm_blob {
    size_t size;
    uint8_t data[2048];
};

/* A child of the TPM's storage key. */
struct tpm_object {
    struct tpm_blob public_area;  /* a TPMT_PUBLIC */
    struct tpm_blob private_area; /* encrypted by the TPM */
};

/* Two bytes of length, and the content. */
void read_tpm_blob(struct reader *reader, struct tpm_blob *blob);
void write_tpm_blob(struct writer *writer, const struct tpm_blob *blob);

/* The public half, to be freed. NULL unless it is a P-256 key that can make ECDSA signatures. */
EVP_PKEY *tpm_key_public(const struct tpm_object *key);

/* The PEM block that tpm2-openssl and others use too. Reading takes the first, and only one for a
 * key without a password or policy, whose parent is the standard primary key. */
MUST_CHECK bool tpm_key_read_pem(struct tpm_object *key, BIO *bio);
MUST_CHECK bool tpm_key_write_pem(const struct tpm_object *key, BIO *bio);
