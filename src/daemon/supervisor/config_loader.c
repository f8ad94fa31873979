/* The child loads the configuration and keeps a snapshot of the files. The supervisor loads it
 * again from that. */
#include "config_loader.h"

#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/file_snapshot.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/seal/secret.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Longer than the timeout for a TPM, and shorter than `dtlsvpn reload` waits. */
enum { TIMEOUT_SECONDS = 25 };

struct loaded {
    bool valid;
    struct error error;
    struct unlocker unlocker;
    gid_t control_group;
    struct snapshot snapshot;
};

/* Puts a server's CRLs into the snapshot. It is for config_load() to report a failure. */
static void read_crls(const struct config *config)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        char *pem;
        struct error ignored;
        if (config->crl_files[i] && authorities_read(config, i, &pem, &ignored))
            free(pem);
    }
}

static int load(void *context, void *result)
{
    const struct invocation *invocation = ((const struct config_loader *)context)->invocation;
    struct loaded *loaded = result;
    int null_fd = open("/dev/null", O_WRONLY);
    if (null_fd >= 0) /* or each warning would come twice */
        dup2(null_fd, STDERR_FILENO);
    snapshot_use(&loaded->snapshot);
    loaded->unlocker = *invocation->unlocker;
    struct config *config =
        sealed_config_load_main_file(&loaded->unlocker, invocation->file, invocation->overrides,
                                     invocation->override_count, &loaded->error);
    loaded->valid =
        config && (config->role == ROLE_SERVER || config_complete(config, &loaded->error)) &&
        control_find_group(config->control_group, &loaded->control_group, &loaded->error);
    if (loaded->valid && config->role == ROLE_SERVER)
        read_crls(config); /* last, so that they are as new as can be */
    config_free(config);
    return EXIT_SUCCESS;
}

static void on_end(void *context)
{
    const struct config_loader *loader = context;
    loader->done(loader->context);
}

bool config_loader_start(struct config_loader *loader, struct ev_loop *loop, struct error *error)
{
    assert(!config_loader_is_running(loader));
    struct child_job job = {.name = "dtlsvpn-reload",
                            .run = load,
                            .done = on_end,
                            .context = loader,
                            .result_size = sizeof(struct loaded),
                            .timeout = TIMEOUT_SECONDS * SECOND};
    return child_start(&loader->child, loop, &job, error);
}

bool config_loader_is_running(const struct config_loader *loader)
{
    return loader->child.pid != 0;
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

struct config *config_loader_finish(struct config_loader *loader, gid_t *control_group,
                                    struct error *error)
{
    const struct invocation *invocation = loader->invocation;
    struct child *child = &loader->child;
    struct loaded *loaded = child->result;
    assert(child->pid == 0 && loaded);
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

void config_loader_cancel(struct config_loader *loader)
{
    child_release(&loader->child);
}
