/* The unprivileged process, which runs the tunnel between the TUN device and the UDP sockets. */
#pragma once

#include "daemon/ipc.h"

/* The main function of a process that was started with WORKER_ARGUMENT. Returns the exit status. */
int worker_run(void);
