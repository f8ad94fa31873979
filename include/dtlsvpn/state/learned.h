/* What a client has learned from `dtlsvpn rotate`. It is kept in the state folder, since the
 * profile may be sealed or read-only. */
#pragma once

#include "dtlsvpn/config/config.h"

#include <limits.h>

/* Named after what the profile says, so that a new server key in it sets both aside, and a new
 * endpoint the second. */
struct learned_files {
    char keys[PATH_MAX];
    char location[PATH_MAX];
};

MUST_CHECK bool learned_find_files(const struct config *profile, struct learned_files *files,
                                   struct error *error);

/* Puts what is stored into the profile's `rotation`. Does nothing for a server. A file that cannot
 * be read is an error: without it the client would trust a key that has been replaced. */
MUST_CHECK bool learned_load(struct config *profile, struct error *error);

/* Waits for the disk. */
MUST_CHECK bool learned_save(const struct learned_files *files, const struct rotation *learned,
                             struct error *error);
