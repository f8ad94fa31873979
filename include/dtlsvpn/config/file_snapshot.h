/* Copies of the files that a configuration is read from. One process takes them, at the risk that
 * a file hangs, and another then reads the same configuration without touching any. */
#pragma once

#include "dtlsvpn/base/limits.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The file itself, and for each layer a key, its passphrase, a certificate, a CA and a CRL. */
enum { SNAPSHOT_FILES_MAX = 1 + 5 * LAYERS_MAX };

/* Starts as zeros. It holds no pointer, and is meant for memory that costs nothing until used. */
struct snapshot {
    size_t count;
    struct snapshot_file {
        char path[PATH_MAX];
        bool exposed;
        size_t size;
        uint8_t content[CONFIG_FILE_MAX];
    } files[SNAPSHOT_FILES_MAX];
};

/* Until it is called with NULL, a file is read from the snapshot if it is there, and is added to it
 * if not. A sealed or encrypted one is added as its plain text, in place of what it was. */
void snapshot_use(struct snapshot *snapshot);

/* It may hold private keys. */
void snapshot_wipe(struct snapshot *snapshot);

/* These two are for the reader of files. They do nothing without a snapshot in use. */
const struct snapshot_file *snapshot_find(const char *path);
void snapshot_add(const char *path, const uint8_t *content, size_t size, bool exposed);
