/* The file that keeps one quota's usage: doc/quota.md. */
#pragma once

#include "daemon/usage.h"

#include "dtlsvpn/base/error.h"

#include <limits.h>

struct usage_path {
    char text[PATH_MAX];
};

/* In the state folder. `profile` is a name that can stand in a file's. */
struct usage_path usage_file_path(const char *profile, const struct quota *quota);

enum usage_file_state { USAGE_FILE_READ, USAGE_FILE_ABSENT, USAGE_FILE_DAMAGED };

/* Changes `usage` only if it has read it. For a damaged file, the error gives the cause alone. */
MUST_CHECK enum usage_file_state usage_file_read(const char *path, struct usage *usage,
                                                 struct error *error);

/* Replaces the file whole or not at all, and waits for the disk. With `damaged`, the old file stays
 * under another name. */
MUST_CHECK bool usage_file_write(const char *path, const struct usage *usage, bool damaged,
                                 struct error *error);
