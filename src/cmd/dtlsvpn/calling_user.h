/* The user on whose behalf `dtlsvpn` runs a program: under sudo, doas or pkexec, the one who called
 * that. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <limits.h>
#include <sys/types.h>

struct calling_user {
    uid_t uid;
    gid_t gid;
    bool is_other; /* than this process's user; only then is the rest known */
    char name[LOGIN_NAME_MAX];
    char home[PATH_MAX];
    char shell[PATH_MAX];
};

MUST_CHECK bool calling_user_find(struct calling_user *user, struct error *error);

/* Takes on the user's IDs and groups for good, and the variables of their desktop session. */
MUST_CHECK bool calling_user_become(const struct calling_user *user, struct error *error);
