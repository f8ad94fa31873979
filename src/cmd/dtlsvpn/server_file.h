/* server.conf, opened to be changed. What is sealed stays sealed. */
#pragma once

#include "files.h"

#include "dtlsvpn/seal/seal.h"

struct server_file {
    struct path path;
    struct stat status;
    struct unlocker unlocker;
    struct span sealed; /* as it was read; empty if it is plain */
    struct span text;
    struct config *config; /* with its clients */
};

/* Close it after a failure too. */
MUST_CHECK bool server_file_open(struct server_file *file, const struct arguments *arguments,
                                 struct error *error);
void server_file_close(struct server_file *file);

/* The config that `text` would make in its place, or NULL. */
MUST_CHECK struct config *server_file_try(const struct server_file *file, struct bytes text,
                                          struct error *error);

/* Gives `old` with the changes that `ini` has had since it was read from that, for secret_free().
 * Unless `keys` is NULL, they take the place of its PEM blocks. */
MUST_CHECK bool server_file_edit(struct bytes old, const struct ini *ini, const struct bytes *keys,
                                 struct span *text, struct error *error);

/* Puts `text` in the file's place. */
MUST_CHECK bool server_file_save(const struct server_file *file, struct bytes text,
                                 struct error *error);

/* These are for another file with keys, which is sealed if this one is. */
MUST_CHECK bool server_file_write_other(const struct server_file *file, const char *path,
                                        struct bytes text, struct error *error);
MUST_CHECK bool server_file_read_other(const struct server_file *file, const char *path,
                                       struct span *text, struct error *error);
