/* Tells a service manager how the daemon is doing, by the protocol of sd_notify(3). */
#pragma once

#include "dtlsvpn/base/time.h"

#include <ev.h>
#include <sys/socket.h>
#include <sys/un.h>

/* In the order in which states that had to wait are sent. */
enum sd_notify_state { SD_NOTIFY_RELOADING, SD_NOTIFY_READY, SD_NOTIFY_STOPPING, SD_NOTIFY_ALIVE };

struct sd_notify {
    struct sockaddr_un address;
    socklen_t address_size; /* 0 if there is no manager */
    usec_t watchdog;        /* how long it waits for SD_NOTIFY_ALIVE; 0 for ever */
    unsigned unsent;        /* a bit for each state */
    ev_timer retry;
};

/* Takes the manager's variables out of the environment, where a child might act on them. */
struct sd_notify sd_notify_find(void);

/* Logs a failure. What a busy manager has no room for is sent later, from the loop. */
void sd_notify_send(struct sd_notify *notifier, struct ev_loop *loop, enum sd_notify_state state);
