/* Each layer's own certificate, key and authorities, from a file's PEM blocks or from the files
 * that it names. */
#pragma once

#include "pem.h"

#include "dtlsvpn/config/ini.h"

/* `ini` has been applied to `config`, and `inside` holds the blocks of the same file. */
MUST_CHECK bool identities_load(struct config *config, const struct ini *ini,
                                const struct pem_file *inside, struct error *error);

/* Likewise, for each layer whose `ca` is inline. */
MUST_CHECK bool authorities_take_inline(struct config *config, const struct ini *ini,
                                        const struct pem_file *inside, struct error *error);
