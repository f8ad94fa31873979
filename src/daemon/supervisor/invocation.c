/* Keeps a file from an unknown source from running programs as root, and tells `dtlsvpn doctor` how
 * the daemon was started. */
#include "invocation.h"

#include "dtlsvpn/config/privileged_settings.h"

#include <limits.h>
#include <unistd.h>

bool invocation_allows(const struct invocation *invocation, const struct config *config,
                       struct error *error)
{
    if (invocation->allow_hooks || config_is_installed(invocation->file, config) ||
        privileged_settings_check(config, invocation->overrides, invocation->override_count, error))
        return true;
    struct error cause = *error;
    return fail_usage(
        error,
        "%s: %s; if you trust it, start the daemon with --allow-hooks; or remove that "
        "line%s",
        invocation->file, cause.message,
        config->role == ROLE_CLIENT ? ", as 'dtlsvpn import' does" : "");
}

json_t *invocation_describe(const struct invocation *invocation, int connection)
{
    struct ucred caller;
    socklen_t size = sizeof caller;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &caller, &size) < 0 ||
        (caller.uid != 0 && caller.uid != geteuid()))
        return json_pack("{ss}", "version", PACKAGE_VERSION);
    char folder[PATH_MAX];
    json_t *overrides = json_array();
    for (size_t i = 0; i < invocation->override_count; i++)
        json_array_append_new(overrides, json_string(invocation->overrides[i]));
    /* A text that is not UTF-8 is left out. */
    return json_pack("{ss so* so* so}", "version", PACKAGE_VERSION, "folder",
                     json_string(getcwd(folder, sizeof folder)), "file",
                     json_string(invocation->file), "set", overrides);
}
