/* Watches the clients folder with inotify, also after it has been replaced, and polls while that
 * fails. A change that is missed would keep a revoked key valid. */
#include "clients_watch.h"

#include "timer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

/* Changes come in bursts: an editor's save, or a script that adds many clients. */
static const ev_tstamp settle_seconds = 0.2;
static const ev_tstamp poll_seconds = 1;

struct clients_watch {
    struct ev_loop *loop;
    void (*on_change)(void *context);
    void *context;
    const struct config *config;
    ev_io events;
    int folder; /* inotify's number for it, or -1 */
    struct timespec seen;
    ev_timer settle;
    ev_timer poll;
};

static void report_soon(struct clients_watch *watch)
{
    timer_schedule(watch->loop, &watch->settle, settle_seconds);
}

static void check_folder(struct clients_watch *watch)
{
    const struct config *config = watch->config;
    int folder = inotify_add_watch(watch->events.fd, config->clients_directory,
                                   IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF);
    if (folder >= 0) {
        ev_timer_stop(watch->loop, &watch->poll);
    } else if (!ev_is_active(&watch->poll)) {
        if (errno != ENOENT)
            log_at(LOG_WARNING,
                   "cannot watch %s: %m; run `dtlsvpn reload` after editing a file there",
                   config->clients_directory);
        ev_timer_again(watch->loop, &watch->poll);
    }
    if (watch->folder >= 0 && watch->folder != folder)
        inotify_rm_watch(watch->events.fd, watch->folder);
    watch->folder = folder;

    struct timespec changed = clients_last_change(config);
    if (changed.tv_sec != watch->seen.tv_sec || changed.tv_nsec != watch->seen.tv_nsec)
        report_soon(watch);
}

static void on_poll(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    check_folder(timer->data);
}

static void on_settled(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct clients_watch *watch = timer->data;
    watch->on_change(watch->context);
}

static void on_events(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    char ignored[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
    if (read(watcher->fd, ignored, sizeof ignored) > 0)
        report_soon(watcher->data);
}

struct clients_watch *clients_watch_new(struct ev_loop *loop, void (*on_change)(void *context),
                                        void *context)
{
    struct clients_watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct clients_watch){loop, on_change, context, .folder = -1};
    ev_io_init(&watch->events, on_events, inotify_init1(IN_NONBLOCK | IN_CLOEXEC), EV_READ);
    ev_init(&watch->settle, on_settled);
    ev_timer_init(&watch->poll, on_poll, 0, poll_seconds);
    watch->events.data = watch->settle.data = watch->poll.data = watch;
    if (watch->events.fd >= 0)
        ev_io_start(loop, &watch->events);
    return watch;
}

void clients_watch_follow(struct clients_watch *watch, const struct config *config)
{
    watch->config = config;
    watch->seen = config->clients_changed;
    check_folder(watch);
}

void clients_watch_free(struct clients_watch *watch)
{
    if (!watch)
        return;
    struct ev_loop *loop = watch->loop;
    ev_timer_stop(loop, &watch->settle);
    ev_timer_stop(loop, &watch->poll);
    if (watch->events.fd >= 0) {
        ev_io_stop(loop, &watch->events);
        close(watch->events.fd);
    }
    free(watch);
}
