/* A list of settings as text: read from a file or gathered from options, then applied to a
 * struct or written out. Each entry remembers where it came from, so that an error can say so. */
#pragma once

#include "dtlsvpn/config/config.h"

#include <stdio.h>

/* The newest `format` that this version reads, and the one that it writes. */
#define INI_FORMAT "1"

/* With a layer's number, the comment above its PEM blocks. Where there is one, it must be true. */
#define INI_LAYER_MARK "# The keys of layer "

enum ini_kind {
    INI_SERVER = 1,  /* server.conf */
    INI_PROFILE = 2, /* what a client runs on */
    INI_CLIENT = 4,  /* what the server knows of one client */
    INI_ANY = INI_SERVER | INI_PROFILE | INI_CLIENT,
};

enum entry_origin { ENTRY_OPTION, ENTRY_OVERRIDE, ENTRY_FILE };

/* A setting, or one item of a list. */
struct entry {
    char *key; /* in lower case, as ini_key() spells it */
    char *value;
    enum entry_origin origin;
    unsigned line;
};

/* Starts zeroed. */
struct ini {
    const char *path; /* NULL unless read from a file */
    struct entry *entries;
    size_t count;
    size_t capacity;
};

struct ini_key {
    char text[48];
};

/* `key` with the prefix of the layer at that index; the outermost has none. */
struct ini_key ini_key(const char *key, size_t layer);

struct pem_file;

/* Reads the settings of a file in a known format, and its PEM blocks into `pem`. Keeps `path`.
 * Free both after a failure too. */
MUST_CHECK bool ini_read(struct ini *ini, const char *path, struct pem_file *pem,
                         struct error *error);

/* The same, but parses `content` instead of reading the file, unless that is NULL. */
MUST_CHECK bool ini_parse(struct ini *ini, const char *path, struct bytes content,
                          struct pem_file *pem, struct error *error);

/* These two are for a file whose PEM blocks are of no interest. */
MUST_CHECK bool ini_read_settings(struct ini *ini, const char *path, struct error *error);
MUST_CHECK bool ini_parse_settings(struct ini *ini, const char *path, struct bytes content,
                                   struct error *error);

/* Adds a copy of `entry`, or for a list, an entry for each of its items. */
MUST_CHECK bool ini_append(struct ini *ini, const struct entry *entry, struct error *error);

/* Adds what the option `--KEY VALUE` says. */
MUST_CHECK bool ini_add(struct ini *ini, const char *key, const char *value, struct error *error);

/* Adds KEY=VALUE in place of all that the file says about KEY. */
MUST_CHECK bool ini_override(struct ini *ini, const char *assignment, struct error *error);

void ini_remove(struct ini *ini, const char *key);

/* The next entry for `key` after `previous`, or with NULL the first. NULL if there is none. */
const struct entry *ini_find(const struct ini *ini, const char *key, const struct entry *previous);

/* Sets every suite and group that `config` has, in OpenSSL's spelling. */
MUST_CHECK bool ini_set_layers(struct ini *ini, const struct config *config, struct error *error);

/* What to call the secret among its values, or NULL if there is none. */
const char *ini_secret(const struct ini *ini);

/* Puts the entry and its place in front of the error's message. Returns false. */
bool ini_locate_error(const struct ini *ini, const struct entry *entry, struct error *error);

/* Fills a zeroed config with the settings and the defaults: all but the identities and
 * the clients. After a failure it may be part filled. */
MUST_CHECK bool ini_apply(const struct ini *ini, struct config *config, struct error *error);

/* The same for the suites and groups alone. */
MUST_CHECK bool ini_apply_layers(const struct ini *ini, struct config *config, struct error *error);

/* The same for one client of `server`, which has its name already. */
MUST_CHECK bool ini_apply_client(const struct ini *ini, struct config *server,
                                 struct config_client *client, struct error *error);

/* Writes every setting of `kind` that the layers of `config` take, under its comment; those that
 * `ini` lacks are commented out. Call ini_apply() first: its checks keep a value from injecting a
 * line of its own. */
void ini_write(const struct ini *ini, enum ini_kind kind, const struct config *config, FILE *out);

struct ini_edit {
    const struct ini *ini; /* as it is to be */
    enum ini_kind kind;
    struct bytes content; /* that it was parsed from; without it, its file is read again */
    bool drops_keys;      /* with their certificates */
};

/* Writes the old content with the settings that have changed since. All other lines and all
 * comments stay. */
MUST_CHECK bool ini_write_edited(const struct ini_edit *edit, FILE *out, struct error *error);

/* Wipes the values. */
void ini_free(struct ini *ini);
