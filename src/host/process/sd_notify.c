/* One datagram to $NOTIFY_SOCKET for each change of state. */
#include "dtlsvpn/host/process/sd_notify.h"

#include "dtlsvpn/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const ev_tstamp retry_seconds = 0.1;

struct sd_notify sd_notify_find(void)
{
    struct sd_notify notifier = {.address.sun_family = AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET") ?: "";
    const char *watched = getenv("WATCHDOG_PID");
    if ((path[0] == '/' || path[0] == '@') && strlen(path) < sizeof notifier.address.sun_path) {
        memcpy(notifier.address.sun_path, path, strlen(path));
        if (path[0] == '@') /* an abstract address */
            notifier.address.sun_path[0] = '\0';
        notifier.address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
        if (!watched || strtol(watched, NULL, 10) == getpid())
            notifier.watchdog = (usec_t)strtoull(getenv("WATCHDOG_USEC") ?: "", NULL, 10);
    } else if (path[0] != '\0') {
        log_at(LOG_WARNING, "NOTIFY_SOCKET is not the address of a Unix socket: %s", path);
    }
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_PID");
    unsetenv("WATCHDOG_USEC");
    return notifier;
}

/* False if the manager has no room for it now. */
static bool send_state(const struct sd_notify *notifier, enum sd_notify_state state)
{
    static const char *const words[] = {[SD_NOTIFY_READY] = "READY=1",
                                        [SD_NOTIFY_RELOADING] = "RELOADING=1",
                                        [SD_NOTIFY_STOPPING] = "STOPPING=1",
                                        [SD_NOTIFY_ALIVE] = "WATCHDOG=1"};
    char message[64];
    int size = snprintf(message, sizeof message, "%s\n", words[state]);
    struct timespec now;
    if (state == SD_NOTIFY_RELOADING && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        size +=
            snprintf(message + size, sizeof message - (size_t)size, "MONOTONIC_USEC=%" PRIu64 "\n",
                     (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000);

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool sent =
        fd >= 0 && sendto(fd, message, (size_t)size, MSG_NOSIGNAL,
                          (const struct sockaddr *)&notifier->address, notifier->address_size) >= 0;
    bool busy = !sent && errno == EAGAIN;
    if (!sent && !busy)
        log_at(LOG_ERR, "cannot tell the service manager %s: %m", words[state]);
    if (fd >= 0)
        close(fd);
    return !busy;
}

static void send_unsent(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct sd_notify *notifier = timer->data;
    for (enum sd_notify_state state = 0; notifier->unsent != 0; state++) {
        if ((notifier->unsent & 1U << state) && !send_state(notifier, state)) {
            ev_timer_set(timer, retry_seconds, 0);
            ev_timer_start(loop, timer);
            return;
        }
        notifier->unsent &= ~(1U << state);
    }
}

void sd_notify_send(struct sd_notify *notifier, struct ev_loop *loop, enum sd_notify_state state)
{
    if (notifier->address_size == 0)
        return;
    notifier->unsent |= 1U << state;
    ev_timer_stop(loop, &notifier->retry);
    ev_init(&notifier->retry, send_unsent);
    notifier->retry.data = notifier;
    send_unsent(loop, &notifier->retry, 0);
}
