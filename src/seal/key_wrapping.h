/* The keys under which a file's own key is wrapped. Sealing and unsealing derive them alike. */
#pragma once

#include "dtlsvpn/seal/passphrase.h"
#include "header.h"

/* Starts zeroed, and what a file's locks do not use stays so. To be wiped. */
struct lock_secrets {
    struct seal_key stretched; /* from the passphrase */
    struct seal_key auth;      /* from that, for the TPM */
    struct seal_key from_tpm;
};

/* Gets the passphrase, and fills in `stretched` and `auth`. */
MUST_CHECK bool lock_take_passphrase(struct lock_secrets *secrets, const struct seal_header *header,
                                     const struct passphrase_request *request, struct error *error);

MUST_CHECK bool lock_main(const struct lock_secrets *secrets, const struct seal_header *header,
                          struct seal_key *lock, struct error *error);

MUST_CHECK bool lock_new_recovery_key(struct recovery_text *recovery);

/* Takes the key as someone has typed it: in either case, with or without dashes and blanks. */
MUST_CHECK bool lock_recovery(struct bytes typed, const struct seal_header *header,
                              struct seal_key *lock, struct error *error);
