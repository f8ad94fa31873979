/* The PEM blocks among a file's lines. */
#pragma once

#include "text.h"

#include "dtlsvpn/config/passphrase_source.h"
#include "dtlsvpn/dtls/identity.h"

enum pem_kind {
    PEM_CERTIFICATE,
    PEM_KEY,
    PEM_AUTHORITY,
    PEM_CRL,
    PEM_REQUEST,
    PEM_BUNDLE, /* PKCS#7 or PKCS#12, which pem_read() takes apart */
    PEM_KINDS
};

/* The first two make an identity. */
#define PEM_IDENTITY_KINDS (PEM_KEY + 1)

struct pem_block {
    char *pem;
    const char *path;
    unsigned line;  /* of its BEGIN */
    unsigned layer; /* from 1, as the last INI_LAYER_MARK above it says; 0 without one */
};

struct pem_list {
    struct pem_block *items;
    size_t count;
};

/* The blocks of each kind, in order. */
struct pem_file {
    const char *path;
    bool exposed; /* users other than its owner can read the file */
    struct pem_list blocks[PEM_KINDS];
};

/* As in its BEGIN line. */
const char *pem_kind_name(enum pem_kind kind);

/* Moves the blocks out of `text`, leaving empty lines. Call pem_free() after a failure too. */
MUST_CHECK bool pem_take(struct pem_file *file, struct text *text, struct error *error);

/* The same for a file whose other lines are of no interest. It may also be DER, PKCS#7 or PKCS#12.
 * Without `passphrases`, an encrypted key's block stays as it is. Keeps `path`. */
MUST_CHECK bool pem_read(struct pem_file *file, const char *path,
                         struct passphrase_source *passphrases, struct error *error);

/* Adds a block, and takes over `pem`, for which NULL stands for a lack of memory. */
MUST_CHECK bool pem_add(struct pem_file *file, enum pem_kind kind, char *pem, unsigned line,
                        struct error *error);

/* The text of all blocks in `count` lists, for identity_free_pem(). NULL without memory. */
char *pem_join(const struct pem_list *lists, size_t count);

struct bytes pem_bytes(const struct pem_block *block);

/* Of a key's block. */
bool pem_is_encrypted(const struct pem_block *block);

/* Says that a file lacks a block. Returns false. */
bool pem_fail_missing(const char *path, enum pem_kind kind, struct error *error);

/* Joins a key with its certificate and that one's chain, which are among `certificates`. */
MUST_CHECK bool pem_identity(const struct pem_list *certificates, const struct pem_block *key,
                             struct identity *identity, struct error *error);

/* Fails if its chain makes it too large for a daemon. */
MUST_CHECK bool pem_check_size(const struct identity *identity, struct error *error);

/* Moves the certificates that have issued another in the list to its end, and keeps the order
 * otherwise. `leaf_count` is the number before them. */
MUST_CHECK bool pem_put_issuers_last(const struct pem_list *certificates, size_t *leaf_count,
                                     struct error *error);

/* To be freed. NULL if the block is damaged. */
X509 *pem_certificate(const struct pem_block *block);

/* Whether a block that holds a certificate or a CRL is whole. */
MUST_CHECK bool pem_check(const struct pem_block *block, enum pem_kind kind, struct error *error);

/* Logs a warning if others can read `secret` in the file. Accepts NULL for none. */
void pem_warn_if_exposed(const struct pem_file *file, const char *secret);

/* Wipes the blocks. Accepts a zeroed file. */
void pem_free(struct pem_file *file);
