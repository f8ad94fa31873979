/* Starts the dtlsvpnd of `dtlsvpn run` and `dtlsvpn forward`, in the host's namespaces. */
#pragma once

#include "command.h"

#include "dtlsvpn/host/io/control_folder.h"
#include "dtlsvpn/host/process/child.h"

struct rootless_daemon {
    struct child child;
    int channel; /* for daemon/ipc_rootless.h */
    struct control_path control;
};

/* Finds the profile that the operand means, and refuses one that runs already. */
MUST_CHECK bool rootless_daemon_start(struct rootless_daemon *daemon, struct ev_loop *loop,
                                      const struct arguments *arguments, struct error *error);

/* Waits until it has taken leave of the server. */
void rootless_daemon_stop(struct rootless_daemon *daemon);
