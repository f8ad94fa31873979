/* Keeps a file from an unknown source from running programs as root. */
#include "invocation.h"

#include "dtlsvpn/config/privileged_settings.h"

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
