/* Files encrypted at rest, under a passphrase, a TPM or both: doc/sealing.md.
 *
 * Errors give the cause alone, for the caller to put the file's name in front. Those that another
 * try cannot cure, a wrong passphrase among them, have EXIT_USAGE. */
#pragma once

#include "dtlsvpn/base/error.h"

enum {
    SEAL_CONTENT_MAX = 16 << 20,
    SEAL_OVERHEAD_MAX = 8192,
    SEAL_MARK_SIZE = 13, /* how much of a file shows whether it is sealed */
    SEAL_CHECKSUM_SIZE = 32,
    SEAL_WRAPPED_KEY_SIZE = 40,
};

struct seal_key {
    uint8_t bytes[32];
};

/* Groups of hexadecimal digits. */
struct recovery_text {
    char text[48];
};

struct seal_plan {
    bool passphrase; /* at least one of these two */
    bool tpm;
    const char *passphrase_file; /* NULL for systemd's credential, or else the terminal */
    const char *tcti;            /* NULL for the default */
    uint32_t pcrs;               /* a bit for each PCR that must keep its present value */
};

/* What is needed to unseal files. Starts zeroed but for the first four. */
struct unlocker {
    const char *passphrase_file; /* as in a plan */
    const char *tcti;
    bool recovery;   /* the recovery key is given, in the way that a passphrase would be */
    bool unattended; /* nobody is there to be asked */

    /* The file that it opened last opens again at no cost, and with no passphrase. So do those that
     * seal_again() has made from it. */
    bool has_key;
    uint8_t wrapped[SEAL_WRAPPED_KEY_SIZE];
    struct seal_key key;
    struct seal_key refused; /* the auth value that a TPM last refused; not tried again */
};

bool seal_recognise(struct bytes start);

/* Sets the locks of `plan` to those of a sealed file, but for its recovery key. */
MUST_CHECK bool seal_read_plan(struct bytes file, struct seal_plan *plan, struct error *error);

/* Makes `file`, for secret_free(), and a recovery key unless NULL. A prompt shows `name`. */
MUST_CHECK bool seal_content(const struct seal_plan *plan, const char *name, struct bytes content,
                             struct span *file, struct recovery_text *recovery,
                             struct error *error);

/* Makes `file` with the key and the locks of `model`, which `unlocker` has just opened. So the same
 * passphrase, TPM and recovery key open it. */
MUST_CHECK bool seal_again(const struct unlocker *unlocker, struct bytes model,
                           struct bytes content, struct span *file, struct error *error);

/* Gives the whole authentic `content`, for secret_free(), or nothing. */
MUST_CHECK bool unseal_content(struct unlocker *unlocker, const char *name, struct bytes file,
                               struct span *content, struct error *error);

void unlocker_wipe(struct unlocker *unlocker);
