/* Putting a file on the disk whole or not at all. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/stat.h>

/* Writes the content, and sets errno on failure. */
typedef bool content_writer(int fd, const void *content);

/* For a struct bytes. */
MUST_CHECK content_writer write_all_bytes;

/* Makes a file for its owner only. With `replaced`, the status of the file now at `path`, it takes
 * that one's place and owner. Otherwise it never replaces one. */
MUST_CHECK bool atomic_write(const char *path, content_writer *writer, const void *content,
                             const struct stat *replaced, struct error *error);

/* The same in place of whatever is at `path`, if anything. */
MUST_CHECK bool atomic_replace(const char *path, content_writer *writer, const void *content,
                               struct error *error);
