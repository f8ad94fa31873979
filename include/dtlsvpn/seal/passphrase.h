/* Where a passphrase comes from: a file, systemd, or the terminal. */
#pragma once

#include "dtlsvpn/base/error.h"

struct passphrase_request {
    const char *what;    /* "passphrase" or "recovery key" */
    const char *subject; /* the file that it is for */
    const char *file;    /* from --passphrase-file, or NULL */
    bool fresh;          /* it is being chosen, so the terminal asks twice */
    bool unattended;     /* never wait for anyone */
};

/* Gives one that is not empty, for secret_free(). */
MUST_CHECK bool passphrase_get(const struct passphrase_request *request, struct span *passphrase,
                               struct error *error);
