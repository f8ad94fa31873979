/* Tells the service manager that the daemon is ready, and then that it is alive. Each message waits
 * for the worker's answer to a ping, so that the manager's watchdog covers both processes. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/process/sd_notify.h"

struct watchdog {
    struct worker_process *worker;
    struct sd_notify *notifier;
    bool ready; /* the worker has answered the first ping */
    ev_timer ping_timer;
};

/* Sends the first ping. Call it after all the messages that the start takes. */
void watchdog_start(struct watchdog *watchdog, struct worker_process *worker,
                    struct sd_notify *notifier);
/* Takes a TO_SUPERVISOR_PONG. False if no ping was sent. */
MUST_CHECK bool watchdog_take_pong(struct watchdog *watchdog);
