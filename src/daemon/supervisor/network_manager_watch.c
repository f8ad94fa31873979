/* The child outlives a crash, and restores NetworkManager's check when its socket is closed. */
#include "network_manager_watch.h"

#include "timer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/process/child.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* For a call that hangs, and the next. */
#define STOP_TIMEOUT (12 * SECOND)

/* A shorter outage is not worth telling every program about. */
static const ev_tstamp outage_seconds = 2;
static const ev_tstamp restart_seconds = 2;
/* inotify tells of the folder at once. This is for a host that has none to spare. */
static const ev_tstamp folder_poll_seconds = 600;

struct network_manager_watch {
    struct ev_loop *loop;
    struct network_manager_view *view;
    void (*on_changed)(void *context);
    void *context;

    ev_stat folder; /* until NetworkManager has made it */
    struct child child;
    ev_io reports; /* its descriptor is the socket to the child, or -1 */
    ev_timer restart;

    bool blocked;
    bool tunnel_is_up;
    ev_timer outage;
    enum tunnel_cover told;
};

static void tell_child(struct network_manager_watch *watch)
{
    enum tunnel_cover cover = !watch->blocked       ? COVER_NONE
                              : watch->tunnel_is_up ? COVER_TUNNEL_UP
                                                    : COVER_TUNNEL_DOWN;
    if (watch->reports.fd < 0 || cover == watch->told)
        return;
    watch->told = cover;
    if (send(watch->reports.fd, &cover, sizeof cover, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
        errno != EPIPE)
        child_kill(&watch->child); /* the next one is told */
}

static void close_socket(struct network_manager_watch *watch)
{
    ev_io_stop(watch->loop, &watch->reports);
    if (watch->reports.fd >= 0)
        close(watch->reports.fd);
    ev_io_set(&watch->reports, -1, EV_READ);
}

static void on_report(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct network_manager_watch *watch = watcher->data;
    struct network_manager_view view;
    ssize_t size = recv(watcher->fd, &view, sizeof view, MSG_DONTWAIT);
    if (size == sizeof view) {
        *watch->view = view;
        watch->on_changed(watch->context);
    } else if (size >= 0 || errno != EAGAIN) {
        close_socket(watch);
    }
}

static int follow(void *context, void *result)
{
    (void)context, (void)result;
    network_manager_follow(CHILD_FIRST_FD);
    return EXIT_SUCCESS;
}

/* One that has ended by itself has said why, and the next would do no better. */
static void on_child_end(void *context)
{
    struct network_manager_watch *watch = context;
    close_socket(watch);
    if (watch->child.status != 0)
        timer_schedule(watch->loop, &watch->restart, restart_seconds);
}

static bool start_child(struct network_manager_watch *watch, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, "cannot make a socket pair: %m");
    struct child_job job = {.name = "dtlsvpn-nm",
                            .run = follow,
                            .done = on_child_end,
                            .context = watch,
                            .fds = {ends[1]},
                            .fd_count = 1,
                            .outlives_parent = true};
    ev_io_set(&watch->reports, ends[0], EV_READ);
    ev_io_start(watch->loop, &watch->reports);
    watch->told = COVER_NONE;
    tell_child(watch);
    bool started = child_start(&watch->child, watch->loop, &job, error);
    close(ends[1]);
    return started;
}

static void start_if_needed(struct network_manager_watch *watch)
{
    if (access(NETWORK_MANAGER_FOLDER, F_OK) < 0) {
        ev_stat_start(watch->loop, &watch->folder);
        if (watch->folder.attr.st_nlink == 0) /* or it has come just now */
            return;
    }
    ev_stat_stop(watch->loop, &watch->folder);
    struct error error;
    if (start_child(watch, &error))
        return;
    log_line("warning: cannot follow NetworkManager: %s", error.message);
    close_socket(watch);
    timer_schedule(watch->loop, &watch->restart, restart_seconds);
}

static void on_folder(struct ev_loop *loop, ev_stat *watcher, int events)
{
    (void)loop, (void)events;
    start_if_needed(watcher->data);
}

static void on_restart(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    start_if_needed(timer->data);
}

static void on_outage(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct network_manager_watch *watch = timer->data;
    watch->tunnel_is_up = false;
    tell_child(watch);
}

void network_manager_watch_set_blocked(struct network_manager_watch *watch, bool blocked)
{
    watch->blocked = blocked;
    tell_child(watch);
}

void network_manager_watch_set_tunnel(struct network_manager_watch *watch, bool up)
{
    if (!up) {
        timer_schedule(watch->loop, &watch->outage, outage_seconds);
        return;
    }
    ev_timer_stop(watch->loop, &watch->outage);
    watch->tunnel_is_up = true;
    tell_child(watch);
}

struct network_manager_watch *network_manager_watch_start(struct ev_loop *loop,
                                                          struct network_manager_view *view,
                                                          void (*on_changed)(void *context),
                                                          void *context)
{
    struct network_manager_watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    watch->loop = loop;
    watch->view = view;
    watch->on_changed = on_changed;
    watch->context = context;
    ev_stat_init(&watch->folder, on_folder, NETWORK_MANAGER_FOLDER, folder_poll_seconds);
    ev_io_init(&watch->reports, on_report, -1, EV_READ);
    ev_init(&watch->restart, on_restart);
    ev_init(&watch->outage, on_outage);
    watch->folder.data = watch->reports.data = watch->restart.data = watch->outage.data = watch;
    if (network_manager_is_supported())
        start_if_needed(watch);
    return watch;
}

void network_manager_watch_stop(struct network_manager_watch *watch)
{
    if (!watch)
        return;
    ev_stat_stop(watch->loop, &watch->folder);
    ev_timer_stop(watch->loop, &watch->restart);
    ev_timer_stop(watch->loop, &watch->outage);
    close_socket(watch);
    child_wait(&watch->child, STOP_TIMEOUT);
    child_release(&watch->child);
    free(watch);
}
