/* Certificates, keys, CRLs and requests in other forms than plain PEM. */
#pragma once

#include "pem.h"

enum decode_result {
    DECODED,
    DECODE_UNKNOWN, /* it is damaged, or of no form that is known; the error is not set */
    DECODE_FAILED,
};

/* Adds all that is in DER, PKCS#7, PKCS#12 or an encrypted key to `file`, as plain blocks that
 * stand at `line`. `passphrases` may be NULL. */
MUST_CHECK enum decode_result decode_binary(struct pem_file *file, struct bytes content,
                                            unsigned line, struct passphrase_source *passphrases,
                                            struct error *error);

/* The same for what is inside a PEM block, whatever its label says. */
MUST_CHECK enum decode_result decode_block(struct pem_file *file, const struct pem_block *block,
                                           struct passphrase_source *passphrases,
                                           struct error *error);
