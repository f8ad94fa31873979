/* Where a layer's own key comes from, for `init`, `add`, `rotate` and `request`. */
#pragma once

#include "command.h"

#include "dtlsvpn/seal/tpm.h"

/* Gives the layer at `index` a new key that suits it. */
MUST_CHECK bool keys_make(struct layer *layer, size_t index, struct error *error);

/* Has a TPM make the key of layer 1. `tpm` has its `tcti`, and must outlive the layer. */
MUST_CHECK bool keys_make_in_tpm(struct layer *layer, struct tpm_signer *tpm, struct error *error);

/* A pre-shared key or a salt. */
MUST_CHECK bool keys_make_secret(const struct layer *layer, struct pin *secret,
                                 struct error *error);
MUST_CHECK bool keys_add_secret(struct ini *ini, const char *setting, const struct pin *secret,
                                struct error *error);

/* Adds the file that `option` names, as an absolute path. Links stay links, since renewals often
 * move them. */
MUST_CHECK bool keys_add_path(struct ini *ini, const char *setting, const char *option,
                              const char *name, struct error *error);

/* Reads a server's key and certificate. If they were `decrypted`, the caller must put them into
 * server.conf, since the daemon has nobody to ask for the passphrase. */
MUST_CHECK bool keys_read(struct identity *identity, const char *certificate, const char *key,
                          struct passphrase_source *passphrases, bool *decrypted,
                          struct error *error);

/* Gives the outer layers of an applied config what --cert, --key, --ca and --crl name, and adds the
 * settings. A suite that --suites did not ask for gives way to one that suits the key. */
MUST_CHECK bool keys_load_certified(struct arguments *arguments, struct config *config,
                                    struct error *error);
