/* Where a layer's own key comes from, for `init` and `request`. */
#pragma once

#include "command.h"

#include "dtlsvpn/seal/tpm.h"

/* Gives the layer at `index` a new key that suits it. */
MUST_CHECK bool keys_make(struct layer *layer, size_t index, struct error *error);

/* Has a TPM make the key of layer 1. `tpm` has its `tcti`, and must outlive the layer. */
MUST_CHECK bool keys_make_in_tpm(struct layer *layer, struct tpm_signer *tpm, struct error *error);

/* Gives the outer layers of an applied config what --cert, --key, --ca and --crl name, and adds the
 * settings. A suite that --suites did not ask for gives way to one that suits the key. */
MUST_CHECK bool keys_load_certified(struct arguments *arguments, struct config *config,
                                    struct error *error);
