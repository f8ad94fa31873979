/* When each of a server's clients was last seen, and the file in the state folder that keeps it. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/dtls/layer.h"

#include <limits.h>

/* The end of the year 9999. */
#define LAST_SEEN_TIME_MAX INT64_C(253402300799)

/* Times are Unix seconds, or 0 for none. */
struct last_seen {
    uint64_t id;
    int64_t time;
    int64_t certificate_expires; /* of the certificate that it showed last */
};

/* Starts zeroed. Free its items. */
struct last_seen_table {
    struct last_seen *items; /* sorted by id */
    size_t count;
};

/* Stands for a device: it changes when the client is replaced, or its name is given to another. */
uint64_t last_seen_id(const struct credentials *credentials);

void last_seen_sort(struct last_seen_table *table);
/* NULL if there is none. */
struct last_seen *last_seen_find(const struct last_seen_table *table, uint64_t id);

struct last_seen_path {
    char text[PATH_MAX];
};

/* It differs for each server's file, so that servers can share the state folder. */
struct last_seen_path last_seen_path(const char *config_file);

/* Fills an empty table, which stays empty if there is no file. If the file is damaged, it fails,
 * and the table has the lines that are good. */
MUST_CHECK bool last_seen_read(const char *path, struct last_seen_table *table,
                               struct error *error);

/* Replaces the file, whole or not at all, and waits for the disk. First it updates `table` with
 * what the file has that is newer, as from another daemon that runs the same server. */
MUST_CHECK bool last_seen_write(const char *path, struct last_seen_table *table,
                                struct error *error);
