/* The child of `dtlsvpn forward` that listens and relays. It reads what strangers may send, so it
 * has no privilege and a sandbox. It stays in the host's network namespace, and asks its parent for
 * the tunnel's sockets. */
#pragma once

#include "daemon/ipc_rootless.h"

#include "dtlsvpn/forward/forwarder.h"
#include "dtlsvpn/host/process/child.h"

struct forward_option {
    struct ipc_forward report; /* with a problem, if the SPEC is bad */
    struct forward_spec spec;
};

/* Logs the problem, and keeps it for the status. */
void forward_option_reject(struct forward_option *option, const struct error *error);

struct forward_process {
    struct child child;
    ev_io reports;
    ev_io socket_requests;
    int daemon_channel; /* where the reports go, for the status */
};

/* `options` need not outlast the call. */
MUST_CHECK bool forward_process_start(struct forward_process *process, struct ev_loop *loop,
                                      struct forward_option *options, size_t count,
                                      struct error *error);

/* After the first call it listens. It ends with 1 if it can listen on nothing. */
void forward_process_set_hosts(const struct forward_process *process,
                               const struct tunnel_hosts *hosts);

void forward_process_stop(struct forward_process *process, struct ev_loop *loop);
