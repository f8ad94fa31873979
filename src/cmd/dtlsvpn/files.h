/* The server's folder, and writing the files that the commands make. */
#pragma once

#include "command.h"

#include <limits.h>
#include <sys/stat.h>

#define FILES_PROFILE_HEADING                                                                      \
    "# A dtlsvpn profile; see dtlsvpn.conf(5). This file holds a private key.\n"                   \
    "# To connect: sudo dtlsvpnd FILE\n"

enum { FILES_FOLDER_MODE = 0700 };

struct path {
    char text[PATH_MAX];
};

/* DIRECTORY/NAME. */
MUST_CHECK bool files_path(struct path *path, const char *directory, const char *name,
                           struct error *error);

/* Explains errno for one of the server's files. Returns false. */
bool files_cannot_open(const char *path, struct error *error);

/* Fails for a profile. */
MUST_CHECK bool files_check_server(const struct config *config, const char *path,
                                   struct error *error);

/* Typing a passphrase leaves time for an editor to save the file. */
MUST_CHECK bool files_check_unchanged(const char *path, const struct stat *then,
                                      struct error *error);

/* Reads the folder's server.conf, sealed or not, but not its clients. */
MUST_CHECK struct config *files_load_server(const struct arguments *arguments, struct error *error);

/* Waits until no other command is changing the folder. Closing `fd` lets the next one in. */
MUST_CHECK bool files_lock(const char *directory, int *fd, struct error *error);

/* Writes " --dir DIRECTORY" to standard error, unless that is the default. */
void files_print_dir_option(const char *directory);

/* The folder that holds `path`. */
struct path files_folder_of(const char *path);

struct content {
    const char *heading; /* comment lines */
    enum ini_kind kind;
    const struct ini *ini;       /* NULL for the keys alone */
    const struct config *config; /* gives the layers and, but for INI_CLIENT, their keys */
    char *const *requests;       /* PEM text or NULL for each layer; or NULL */
};

/* Makes a file for its owner only. It appears whole or not at all, and never replaces another. */
MUST_CHECK bool files_create(const char *path, const struct content *content, struct error *error);

/* Writes the same text to standard output. */
MUST_CHECK bool files_print(const struct content *content, struct error *error);

/* Gives the same text in memory, for secret_free(). */
MUST_CHECK bool files_compose(const struct content *content, struct span *text,
                              struct error *error);

/* A stream into memory, for secret_free(). Closing it fails if it has overflowed. */
MUST_CHECK FILE *files_open_secret(struct span *text, struct error *error);
MUST_CHECK bool files_close_secret(FILE *out, struct span *text);
