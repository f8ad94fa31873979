/* Each layer's own certificate and key, from a file's PEM blocks or from the files that it names.
 */
#pragma once

#include "pem.h"

#include "dtlsvpn/config/sheet.h"

/* `sheet` has been applied to `config`, and `inside` holds the blocks of the same file. */
MUST_CHECK bool identities_load(struct config *config, const struct sheet *sheet,
                                const struct pem_file *inside, struct error *error);
