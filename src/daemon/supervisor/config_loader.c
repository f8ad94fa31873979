/* The child loads the configuration and keeps a snapshot of the files. The supervisor loads it
 * again from that. */
#include "config_loader.h"

#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/snapshot.h"
#include "dtlsvpn/seal/secret.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Enough for a TPM to be given up, and less than `dtlsvpn reload` waits. */
enum { TIMEOUT_SECONDS = 25 };

struct loaded {
    bool valid;
    struct error error;
    struct unlocker unlocker;
    gid_t control_group;
    struct snapshot snapshot;
};

static int load(void *context, void *result)
{
    const struct invocation *invocation = ((struct supervisor *)context)->invocation;
    struct loaded *loaded = result;
    int nowhere = open("/dev/null", O_WRONLY);
    if (nowhere >= 0) /* or each warning would come twice */
        dup2(nowhere, STDERR_FILENO);
    snapshot_use(&loaded->snapshot);
    loaded->unlocker = *invocation->unlocker;
    struct config *config =
        sealed_config_load_alone(&loaded->unlocker, invocation->file, invocation->overrides,
                                 invocation->override_count, &loaded->error);
    loaded->valid =
        config && (config->role == ROLE_SERVER || config_complete(config, &loaded->error)) &&
        control_find_group(config->control_group, &loaded->control_group, &loaded->error);
    config_free(config);
    return EXIT_SUCCESS;
}

bool loader_start(struct child *child, struct supervisor *supervisor,
                  void (*done)(void *supervisor), struct error *error)
{
    struct child_job job = {.name = "dtlsvpn-reload",
                            .run = load,
                            .done = done,
                            .context = supervisor,
                            .result_size = sizeof(struct loaded),
                            .timeout = TIMEOUT_SECONDS * SECOND};
    return child_start(child, supervisor->loop, &job, error);
}

static struct config *load_again(struct loaded *loaded, const struct invocation *invocation,
                                 struct error *error)
{
    *invocation->unlocker = loaded->unlocker;
    if (!loaded->valid) {
        *error = loaded->error;
        return NULL;
    }
    if (loaded->unlocker.has_key)
        secrets_lock_in_memory();
    snapshot_use(&loaded->snapshot);
    struct config *config =
        config_load(invocation->file, invocation->overrides, invocation->override_count, error);
    snapshot_use(NULL);
    return config;
}

struct config *loader_finish(struct child *child, const struct invocation *invocation,
                             gid_t *control_group, struct error *error)
{
    struct loaded *loaded = child->result;
    struct config *config = NULL;
    if (child->timed_out)
        error_set(error, EXIT_FAILURE,
                  "%s: not read after %d s; it, a file that it names or the look-up of its "
                  "control-group hangs",
                  invocation->file, TIMEOUT_SECONDS);
    else if (child->status != 0)
        error_set(error, EXIT_FAILURE, "%s: the process that reads it has died", invocation->file);
    else
        config = load_again(loaded, invocation, error);
    *control_group = loaded->control_group;
    unlocker_wipe(&loaded->unlocker);
    snapshot_wipe(&loaded->snapshot);
    child_release(child);
    return config;
}
