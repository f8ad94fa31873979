/* Putting a file on the disk whole or not at all. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/stat.h>

/* Writes the content, and sets errno on failure. */
typedef bool store_writer(int fd, const void *content);

/* For a struct bytes. */
MUST_CHECK store_writer store_write_bytes;

/* Makes a file for its owner only. With `replaced`, the status of the file now at `path`, it takes
 * that one's place and owner. Otherwise it never replaces one. */
MUST_CHECK bool store_file(const char *path, store_writer *writer, const void *content,
                           const struct stat *replaced, struct error *error);
