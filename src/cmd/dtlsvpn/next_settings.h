/* The `next-` settings of server.conf, which a running server announces to its clients. */
#pragma once

#include "server_file.h"

/* Beside server.conf: the next keys that `dtlsvpn rotate` has made or decrypted. */
#define NEXT_KEYS_FILE "next-keys.pem"

/* These give the file's new text, for secret_free(). */

/* With the endpoints and the TCP port that the command line names. With `keys`, also with next keys
 * for all layers; it gets the text of NEXT_KEYS_FILE, likewise. */
MUST_CHECK bool next_settings_add(const struct server_file *file, const struct arguments *arguments,
                                  struct span *keys, struct span *text, struct error *error);

/* With each in place of the setting that it succeeds. `keys_path` leads to NEXT_KEYS_FILE. */
MUST_CHECK bool next_settings_promote(const struct server_file *file, const char *keys_path,
                                      struct span *text, struct error *error);

/* Without any. */
MUST_CHECK bool next_settings_remove(const struct server_file *file, struct span *text,
                                     struct error *error);
