/* Putting a file on the disk whole or not at all. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/stat.h>

/* Sets errno on failure. */
MUST_CHECK bool store_write_all(int fd, struct bytes content);

/* Makes a file for its owner only. With `replaced`, the status of the file now at `path`, it takes
 * that one's place and owner. Otherwise it never replaces one. */
MUST_CHECK bool store_file(const char *path, struct bytes content, const struct stat *replaced,
                           struct error *error);
