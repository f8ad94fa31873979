/* The worker as the supervisor sees it: a child process, and the channel to it (ipc.h). */
#pragma once

#include "daemon/ipc.h"

#include "dtlsvpn/host/process/child.h"

/* Starts as zeros but for the first three. */
struct worker_process {
    struct ev_loop *loop; /* is ended when the worker closes its channel */
    /* Returns false if the request is malformed or not allowed, and then the worker is killed. */
    bool (*on_request)(void *context, uint8_t type, struct bytes body);
    void *context;

    bool stopping; /* it was told to stop, or was killed; the daemon ends with it */
    bool killed;

    struct child child;
    ev_io channel;
    ev_timer stop_timer;
};

MUST_CHECK bool worker_process_start(struct worker_process *worker, struct error *error);

/* `fd` is -1 or stays the caller's. A worker that reads nothing is killed. */
void worker_process_send(struct worker_process *worker, enum to_worker type, const void *body,
                         size_t size, int fd);
/* Sends a descriptor with its id, and closes it here. */
void worker_process_send_fd(struct worker_process *worker, enum to_worker type, uint32_t id,
                            int fd);

/* Has it close its connections and end. It is killed if that takes too long. */
void worker_process_stop(struct worker_process *worker);
/* Makes the daemon end with a failure. The caller logs why. */
void worker_process_kill(struct worker_process *worker);

/* After the loop has ended: waits for the process, if there is one. Returns its status as from
 * wait(2), or else 0. */
int worker_process_wait(struct worker_process *worker);
