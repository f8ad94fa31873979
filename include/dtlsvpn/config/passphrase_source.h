/* Where the passphrase of an encrypted key or a PKCS#12 file comes from. */
#pragma once

#include "dtlsvpn/base/error.h"

struct passphrase_source {
    /* Gives memory from malloc(). `encrypted` is the path of the file that is to be opened. */
    bool (*read)(const char *file, const char *encrypted, struct span *passphrase,
                 struct error *error);
    const char *file; /* that holds the passphrase, or NULL. It is read once: it may be a pipe. */
    struct span passphrase; /* the last that was read */
    size_t uses;
};

void passphrase_source_wipe(struct passphrase_source *source);
