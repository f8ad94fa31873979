/* Serves connections to the control socket. Those that ask about the tunnel go to the worker. */
#include "control_server.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/control_folder.h"
#include "dtlsvpn/host/io/control_socket.h"
#include "dtlsvpn/host/process/nested_loop.h"

#include <assert.h>
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

enum { CALLERS_MAX = NESTED_CALLERS_MAX, REQUEST_MAX = 32 };

enum awaited { AWAITS_NOTHING, AWAITS_NEXT_RELOAD, AWAITS_RELOAD, AWAITS_END };

struct caller {
    ev_io watcher;
    struct control_server *server;
    char request[REQUEST_MAX];
    size_t size;
    enum awaited awaited;
    struct caller *next;
    struct caller *prev;
};

struct control_server {
    struct ev_loop *loop;
    struct worker_process *worker;
    struct control_server_callbacks callbacks;
    const struct invocation *invocation;
    const char *path;
    struct control_path default_path;
    bool shared; /* with a group */
    ev_io listener;
    struct caller *callers; /* oldest first */
    size_t caller_count;
};

static void close_caller(struct control_server *server, struct caller *caller)
{
    ev_io_stop(server->loop, &caller->watcher);
    nested_loop_remove(&caller->watcher);
    close(caller->watcher.fd);
    DL_DELETE(server->callers, caller);
    server->caller_count--;
    free(caller);
}

/* An answer is far smaller than a socket's buffer. */
static void send_object(const struct caller *caller, json_t *object)
{
    char *text = json_dumps(object, JSON_ENSURE_ASCII);
    if (text)
        dprintf(caller->watcher.fd, "%s\n", text);
    free(text);
    json_decref(object);
}

static void answer(const struct caller *caller, const char *problem)
{
    json_t *object = problem ? json_pack("{ss}", "error", problem) : json_pack("{sb}", "ok", true);
    if (!object) /* the text is not UTF-8 */
        object = json_pack("{ss}", "error", "it failed; the daemon's log says why");
    send_object(caller, object);
}

static void confirm_reload(const struct caller *caller, const struct restart_needed *restart)
{
    send_object(caller, json_pack("{sbss*}", "ok", true, "waiting",
                                  restart->text[0] != '\0' ? restart->text : NULL));
}

static void serve_portal(const struct caller *caller, const char *link)
{
    const struct control_server_callbacks *callbacks = &caller->server->callbacks;
    struct error error;
    json_t *object = callbacks->on_portal(callbacks->context, link, caller->watcher.fd, &error);
    if (object)
        send_object(caller, object);
    else
        answer(caller, error.message);
}

static void serve(struct caller *caller)
{
    const struct control_server_callbacks *callbacks = &caller->server->callbacks;
    struct worker_process *worker = caller->server->worker;
    if (strcmp(caller->request, "status") == 0) {
        uint64_t dropped = callbacks->count_tun_drops(callbacks->context);
        worker_process_send(worker, TO_WORKER_STATUS, &dropped, sizeof dropped, caller->watcher.fd);
    } else if (strcmp(caller->request, "events") == 0) {
        worker_process_send(worker, TO_WORKER_EVENTS, NULL, 0, caller->watcher.fd);
    } else if (strcmp(caller->request, "down") == 0) {
        caller->awaited = AWAITS_END;
        callbacks->on_down(callbacks->context);
    } else if (strncmp(caller->request, "portal ", strlen("portal ")) == 0) {
        serve_portal(caller, caller->request + strlen("portal "));
    } else if (strcmp(caller->request, "invocation") == 0) {
        send_object(caller, invocation_describe(caller->server->invocation, caller->watcher.fd));
    } else if (strcmp(caller->request, "bypass") == 0) {
        serve_portal(caller, NULL);
    } else if (strcmp(caller->request, "reload") != 0) {
        answer(caller, "this daemon does not know that request; it may be older than `dtlsvpn`");
    } else if (worker->stopping) {
        answer(caller, "the daemon is stopping");
    } else {
        caller->awaited = AWAITS_NEXT_RELOAD;
        callbacks->on_reload(callbacks->context);
    }
}

void control_server_begin_reload(struct control_server *server)
{
    for (struct caller *caller = server->callers; caller; caller = caller->next)
        if (caller->awaited == AWAITS_NEXT_RELOAD)
            caller->awaited = AWAITS_RELOAD;
}

void control_server_end_reload(struct control_server *server, const struct restart_needed *restart,
                               const struct error *error)
{
    for (struct caller *caller = server->callers, *next; caller; caller = next) {
        next = caller->next;
        if (caller->awaited != AWAITS_RELOAD)
            continue;
        if (error)
            answer(caller, error->message);
        else
            confirm_reload(caller, restart);
        close_caller(server, caller);
    }
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct caller *caller = watcher->data;
    ssize_t size = read(watcher->fd, caller->request + caller->size,
                        sizeof caller->request - 1 - caller->size);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size > 0) {
        caller->size += (size_t)size;
        if (!strchr(caller->request, '\n') && caller->size < sizeof caller->request - 1)
            return;
        caller->request[strcspn(caller->request, "\r\n")] = '\0';
        serve(caller);
    }
    if (caller->awaited != AWAITS_NOTHING)
        ev_io_stop(loop, watcher);
    else
        close_caller(caller->server, caller);
}

/* Callers that send nothing must not block the others. One that awaits its answer keeps its place.
 */
static bool make_room(struct control_server *server)
{
    assert(server->caller_count <= CALLERS_MAX);
    if (server->caller_count < CALLERS_MAX)
        return true;
    struct caller *silent;
    DL_SEARCH_SCALAR(server->callers, silent, awaited, AWAITS_NOTHING);
    if (silent)
        close_caller(server, silent);
    return silent != NULL;
}

static void on_connection(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct control_server *server = watcher->data;
    int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct caller *caller = make_room(server) ? calloc(1, sizeof *caller) : NULL;
    if (!caller) {
        answer(&(struct caller){.watcher.fd = fd}, "too many commands are waiting; try again");
        close(fd);
        return;
    }
    caller->server = server;
    ev_io_init(&caller->watcher, on_request, fd, EV_READ);
    caller->watcher.data = caller;
    ev_io_start(loop, &caller->watcher);
    nested_loop_add(&caller->watcher);
    DL_APPEND(server->callers, caller);
    server->caller_count++;
}

bool control_server_set_group(struct control_server *server, gid_t group, struct error *error)
{
    if ((server->shared || group != CONTROL_NO_GROUP) && !control_admit(server->path, group, error))
        return false;
    server->shared = group != CONTROL_NO_GROUP;
    return true;
}

struct control_server *control_server_open(struct worker_process *worker,
                                           const struct invocation *invocation,
                                           struct control_server_callbacks callbacks,
                                           struct error *error)
{
    struct control_server *server = calloc(1, sizeof *server);
    if (!server) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    server->loop = worker->loop;
    server->worker = worker;
    server->callbacks = callbacks;
    server->invocation = invocation;
    server->path = invocation->control ? invocation->control : server->default_path.text;
    int fd;
    if ((!invocation->control && !control_default_path(invocation->file, invocation->rootless,
                                                       &server->default_path, error)) ||
        !control_listen(server->path, &fd, error)) {
        free(server);
        return NULL;
    }
    struct error problem;
    if (!invocation->control && !control_folder_register(server->path, invocation->file, &problem))
        log_line("warning: `dtlsvpn` may not know this profile by its name: %s", problem.message);
    ev_io_init(&server->listener, on_connection, fd, EV_READ);
    server->listener.data = server;
    ev_io_start(server->loop, &server->listener);
    nested_loop_add(&server->listener);
    if (invocation->verbose)
        log_at(LOG_DEBUG, "the control socket is %s", server->path);
    return server;
}

void control_server_close(struct control_server *server)
{
    if (!server)
        return;
    if (server->path == server->default_path.text)
        control_folder_unregister(server->path);
    unlink(server->path);
    for (struct caller *caller = server->callers, *next; caller; caller = next) {
        next = caller->next;
        if (caller->awaited != AWAITS_NOTHING)
            answer(caller, caller->awaited == AWAITS_END ? NULL : "the daemon is stopping");
        close_caller(server, caller);
    }
    ev_io_stop(server->loop, &server->listener);
    nested_loop_remove(&server->listener);
    close(server->listener.fd);
    free(server);
}
