/* What dtlsvpnd's command line says. */
#pragma once

#include "dtlsvpn/seal/sealed_config.h"

#include <jansson.h>

struct invocation {
    const char *file;
    const char **overrides;
    size_t override_count;
    const char *control; /* NULL for the default */
    const char *keylog;
    struct unlocker *unlocker; /* in case the file is sealed */
    bool allow_hooks;
    bool verbose;
    bool quiet;
    /* Started by `dtlsvpn run` or `dtlsvpn forward`, with a channel for daemon/ipc_rootless.h. */
    bool rootless;
    int rootless_channel;
};

/* Fails if the config has a hook or another privileged setting, unless its file is installed or
 * --allow-hooks was given. */
MUST_CHECK bool invocation_allows(const struct invocation *invocation, const struct config *config,
                                  struct error *error);

/* The answer to the request `invocation` on `connection`. A --set may
 * hold a secret, so only root and the daemon's own user are told more than the version. */
json_t *invocation_describe(const struct invocation *invocation, int connection);
