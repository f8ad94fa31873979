/* A server's clients folder, which holds NAME.conf for each client. */
#pragma once

#include "dtlsvpn/config/ini.h"

/* config_load() without the CRLs and the clients, so that a mistake in those is no obstacle. */
MUST_CHECK struct config *config_load_main_file(const char *path, const char *const *overrides,
                                                size_t override_count, struct error *error);

/* The same, but parses `content` instead of reading the file, as for one that was sealed. */
MUST_CHECK struct config *config_parse(const char *path, struct bytes content,
                                       const char *const *overrides, size_t override_count,
                                       struct error *error);

/* A config with nothing but the clients folder, from a server's file that has mistakes. NULL unless
 * that folder exists. */
MUST_CHECK struct config *config_load_clients_directory(const char *path);

/* The rest of config_load(), after either of those. */
MUST_CHECK bool config_complete(struct config *config, struct error *error);

/* Reads the folder into the config's clients and former keys. */
MUST_CHECK bool clients_load(struct config *config, struct error *error);

/* For a server whose files no longer load as a whole. Drops each client whose keys have left its
 * file, and has the others follow what theirs say of access and routes. Adds none. */
void clients_refresh(struct config *config);

/* Whether there is no file to read at `path`, as when its client was revoked a moment ago. */
bool clients_file_is_absent(const char *path);

/* When a file was last added to the folder or removed. Zero if the folder is missing. */
struct timespec clients_last_change(const struct config *config);

/* Whether a client may be called `name`. Such a name is safe in a path, a log and a shell. */
MUST_CHECK bool clients_check_name(const char *name, struct error *error);

/* The path of a client's file, to be freed. NULL without memory. */
char *clients_path(const struct config *config, const char *name);

/* NULL if there is none of that name. */
const struct config_client *clients_find(const struct config *config, const char *name);

/* Whether a layer knows the clients by their certificates. */
bool clients_are_certified(const struct config *config);

/* Adds to a new client's settings the next free address of each network in which it has none, and
 * checks it against the server and every other client. Fills a zeroed `new_client`; release that in
 * any case. */
MUST_CHECK bool clients_prepare_new(struct config *config, const char *name, struct ini *ini,
                                    struct config_client *new_client, struct error *error);

/* The same for the settings that are to take the place of `old`'s. In a network where they have no
 * address, it keeps the one that it has. */
MUST_CHECK bool clients_prepare_replacement(struct config *config, const struct config_client *old,
                                            struct ini *ini, struct config_client *new_client,
                                            struct error *error);

/* The client in one of whose subnets all of `network` lies, or NULL. */
const struct config_client *clients_behind(const struct config *config,
                                           const struct prefix *network);

/* Wipes and frees what a client holds, but not the struct. */
void clients_release(struct config_client *client);

/* Leaves the config with no clients. */
void clients_free(struct config *config);
