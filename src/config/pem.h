/* The PEM blocks among a file's lines. */
#pragma once

#include "text.h"

#include "dtlsvpn/dtls/identity.h"

struct pem_block {
    char *pem;     /* NULL if the file has none */
    unsigned line; /* of its BEGIN */
};

/* The first block of each kind that an identity needs. */
struct pem_file {
    const char *path;
    bool exposed; /* users other than its owner can read the file */
    struct pem_block certificate;
    struct pem_block key;
};

/* Moves the blocks out of `text`, leaving empty lines. Call pem_free() after a failure too. */
MUST_CHECK bool pem_take(struct pem_file *file, struct text *text, struct error *error);

/* The same for a file whose other lines are of no interest. Keeps `path`. */
MUST_CHECK bool pem_read(struct pem_file *file, const char *path, struct error *error);

/* Joins the certificate of one file and the key of another, or of the same. Logs a warning if
 * others can read the key. */
MUST_CHECK bool pem_identity(const struct pem_file *certificate, const struct pem_file *key,
                             struct identity *identity, struct error *error);

/* Wipes the blocks. Accepts a zeroed file. */
void pem_free(struct pem_file *file);
