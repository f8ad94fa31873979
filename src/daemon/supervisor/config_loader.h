/* Reads the daemon's file again, in a child. The file may be sealed, it or a file that it names may
 * be a FIFO or lie on a mount that hangs, and the look-up of its `control-group` may hang too. */
#pragma once

#include "invocation.h"

#include "dtlsvpn/host/process/child.h"

/* Starts as zeros but for the first three. */
struct config_loader {
    const struct invocation *invocation;
    void (*done)(void *context); /* should call config_loader_finish() */
    void *context;
    struct child child;
};

MUST_CHECK bool config_loader_start(struct config_loader *loader, struct ev_loop *loop,
                                    struct error *error);
bool config_loader_is_running(const struct config_loader *loader);

/* Returns the config that was read, with the number of any `control-group`, or NULL. A server's
 * clients are read only now. */
MUST_CHECK struct config *config_loader_finish(struct config_loader *loader, gid_t *control_group,
                                               struct error *error);
/* Kills the child, if it runs. */
void config_loader_cancel(struct config_loader *loader);
