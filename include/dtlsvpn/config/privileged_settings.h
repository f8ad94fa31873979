/* The settings that a file from somebody else must not choose.
 *
 * Some settings are privileged: they have root run a program, talk to a device or a socket, or
 * hand out control of the daemon. Those are the hooks, `control-group`, and a `tcti` that is not
 * the machine's own TPM. They are for the machine's administrator to choose. */
#pragma once

#include "dtlsvpn/config/ini.h"

/* The key of each hook's setting. */
extern const char *const hook_setting_keys[HOOK_COUNT];

/* Whether the administrator has put the file where it is: in the system's configuration folder, or
 * as the server.conf of a server's folder. */
bool config_is_installed(const char *path, const struct config *config);

/* Fails, naming the setting, if `config` has a privileged one that `overrides` did not give it. */
MUST_CHECK bool privileged_settings_check(const struct config *config, const char *const *overrides,
                                          size_t override_count, struct error *error);

/* Whether a `tcti`, or NULL for the default, can be nothing but this machine's TPM. */
bool tcti_is_local_tpm(const char *tcti);

/* The next privileged setting after `previous`, or with NULL the first. NULL if there is none. */
const struct entry *privileged_settings_next(const struct ini *ini, const struct entry *previous);

/* Reads a file's settings without those that name files of keys or authorities, since an imported
 * profile holds its own as PEM blocks. Sets `changed` if it named one. Free `ini` after a failure
 * too. */
MUST_CHECK bool ini_parse_for_import(struct ini *ini, const char *path, struct bytes content,
                                     const struct config *config, bool *changed,
                                     struct error *error);
