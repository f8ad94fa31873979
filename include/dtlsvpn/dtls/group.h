/* The groups in which ephemeral keys are agreed. */
#pragma once

#include "dtlsvpn/dtls/suite.h"

struct group {
    const char *name;
    int nid;
    enum exchange exchange;
};

/* These give NULL for a group that is not ours, and past the last. */
const struct group *group_named(const char *name);
const struct group *group_of_nid(int nid);
const struct group *group_at(size_t index);

/* X25519 or ffdhe3072; NULL for an exchange that has no group. */
const struct group *group_default(enum exchange exchange);

/* GnuTLS has no brainpool curves. */
bool group_is_in(const struct group *group, enum library library);
