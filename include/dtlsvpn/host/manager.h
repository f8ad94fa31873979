/* Tells a service manager how the daemon is doing, by the protocol of sd_notify(3). */
#pragma once

#include "dtlsvpn/base/time.h"

#include <sys/socket.h>
#include <sys/un.h>

enum manager_news { MANAGER_READY, MANAGER_RELOADING, MANAGER_STOPPING, MANAGER_ALIVE };

struct manager {
    struct sockaddr_un address;
    socklen_t address_size; /* 0 if there is no manager */
    usec_t watchdog;        /* how long it waits for MANAGER_ALIVE; 0 for ever */
};

/* Takes the manager's variables out of the environment, where a child might act on them. */
struct manager manager_find(void);

/* Logs a failure. */
void manager_tell(const struct manager *manager, enum manager_news news);
