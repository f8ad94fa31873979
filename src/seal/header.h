/* The header of a sealed file: doc/sealing.md. */
#pragma once

#include "cipher.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/seal/tpm.h"

enum lock { LOCK_PASSPHRASE = 1, LOCK_TPM = 2, LOCK_RECOVERY = 4 };

struct seal_header {
    unsigned locks;
    uint32_t content_size;
    uint8_t salt[SEAL_SALT_SIZE];
    struct scrypt_cost cost;
    struct key_wrap main;     /* the file's key, under the passphrase and the TPM's secret */
    struct key_wrap recovery; /* the same, under the recovery key */
    struct tpm_sealed tpm;
    /* Only a file that reuses another's key has a nonce other than zeros. That is version 2. */
    bool has_nonce;
    uint8_t nonce[SEAL_NONCE_SIZE];
};

/* A sealed file, taken apart. */
struct seal_parts {
    struct seal_header header;
    struct bytes header_bytes;
    struct bytes checksum; /* the end of the header */
    struct bytes ciphertext;
};

MUST_CHECK bool seal_header_write(const struct seal_header *header, struct writer *writer);

/* Checks all that takes no key, and takes no time over it. The error gives the cause alone. */
MUST_CHECK bool seal_header_read(struct seal_parts *parts, struct bytes file, struct error *error);
