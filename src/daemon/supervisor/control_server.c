/* Takes calls on the control socket. Those that ask about the tunnel are passed to the worker. */
#include "supervisor.h"

#include "restart_needed.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/process/urgent.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum { CALLS_MAX = 32, REQUEST_MAX = 32 };

enum awaited { AWAITS_NOTHING, AWAITS_NEXT_RELOAD, AWAITS_RELOAD, AWAITS_END };

struct call {
    ev_io watcher;
    struct control_server *control_server;
    char request[REQUEST_MAX];
    size_t size;
    enum awaited awaited;
    struct call *next;
    struct call *prev;
};

struct control_server {
    struct supervisor *supervisor;
    const char *path;
    struct control_path default_path;
    bool shared; /* with a group */
    ev_io listener;
    struct call *calls; /* oldest first */
    size_t call_count;
};

static void hang_up(struct control_server *control_server, struct call *call)
{
    ev_io_stop(control_server->supervisor->loop, &call->watcher);
    urgent_remove(&call->watcher);
    close(call->watcher.fd);
    DL_DELETE(control_server->calls, call);
    control_server->call_count--;
    free(call);
}

/* An answer is far smaller than a socket's buffer. */
static void send_object(const struct call *call, json_t *object)
{
    char *text = json_dumps(object, JSON_ENSURE_ASCII);
    if (text)
        dprintf(call->watcher.fd, "%s\n", text);
    free(text);
    json_decref(object);
}

static void answer(const struct call *call, const char *problem)
{
    json_t *object = problem ? json_pack("{ss}", "error", problem) : json_pack("{sb}", "ok", true);
    if (!object) /* the text is not UTF-8 */
        object = json_pack("{ss}", "error", "it failed; the daemon's log says why");
    send_object(call, object);
}

static void confirm_reload(const struct call *call)
{
    const struct supervisor *supervisor = call->control_server->supervisor;
    struct restart_needed waiting =
        restart_needed_for(supervisor->first_config, supervisor->config);
    send_object(call, json_pack("{sbss*}", "ok", true, "waiting",
                                waiting.text[0] != '\0' ? waiting.text : NULL));
}

static void serve(struct call *call)
{
    struct supervisor *supervisor = call->control_server->supervisor;
    if (strcmp(call->request, "status") == 0) {
        supervisor_order(supervisor, ORDER_STATUS, NULL, 0, call->watcher.fd);
    } else if (strcmp(call->request, "events") == 0) {
        supervisor_order(supervisor, ORDER_EVENTS, NULL, 0, call->watcher.fd);
    } else if (strcmp(call->request, "down") == 0) {
        call->awaited = AWAITS_END;
        supervisor->taken_down = true;
        supervisor_stop(supervisor);
    } else if (strcmp(call->request, "reload") != 0) {
        answer(call, "this daemon does not know that request; it may be older than `dtlsvpn`");
    } else if (supervisor->stopping) {
        answer(call, "the daemon is stopping");
    } else {
        call->awaited = AWAITS_NEXT_RELOAD;
        supervisor_reload_soon(supervisor);
    }
}

void control_server_begin_reload(struct control_server *control_server)
{
    for (struct call *call = control_server->calls; call; call = call->next)
        if (call->awaited == AWAITS_NEXT_RELOAD)
            call->awaited = AWAITS_RELOAD;
}

void control_server_end_reload(struct control_server *control_server, const char *problem)
{
    for (struct call *call = control_server->calls, *next; call; call = next) {
        next = call->next;
        if (call->awaited != AWAITS_RELOAD)
            continue;
        if (problem)
            answer(call, problem);
        else
            confirm_reload(call);
        hang_up(control_server, call);
    }
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct call *call = watcher->data;
    ssize_t size =
        read(watcher->fd, call->request + call->size, sizeof call->request - 1 - call->size);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size > 0) {
        call->size += (size_t)size;
        if (!strchr(call->request, '\n') && call->size < sizeof call->request - 1)
            return;
        call->request[strcspn(call->request, "\r\n")] = '\0';
        serve(call);
    }
    if (call->awaited != AWAITS_NOTHING)
        ev_io_stop(loop, watcher);
    else
        hang_up(call->control_server, call);
}

static void on_call(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct control_server *control_server = watcher->data;
    int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (control_server->call_count ==
        CALLS_MAX) /* callers that say nothing must not block the others */
        hang_up(control_server, control_server->calls);
    struct call *call = calloc(1, sizeof *call);
    if (!call) {
        close(fd);
        return;
    }
    call->control_server = control_server;
    ev_io_init(&call->watcher, on_request, fd, EV_READ);
    call->watcher.data = call;
    ev_io_start(loop, &call->watcher);
    urgent_add(&call->watcher);
    DL_APPEND(control_server->calls, call);
    control_server->call_count++;
}

bool control_server_admit(struct control_server *control_server, gid_t group, struct error *error)
{
    if ((control_server->shared || group != CONTROL_NO_GROUP) &&
        !control_admit(control_server->path, group, error))
        return false;
    control_server->shared = group != CONTROL_NO_GROUP;
    return true;
}

struct control_server *control_server_open(struct supervisor *supervisor, struct error *error)
{
    const struct invocation *invocation = supervisor->invocation;
    struct control_server *control_server = calloc(1, sizeof *control_server);
    if (!control_server) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    control_server->supervisor = supervisor;
    control_server->path =
        invocation->control ? invocation->control : control_server->default_path.text;
    int fd;
    if ((!invocation->control &&
         !control_default_path(invocation->file, &control_server->default_path, error)) ||
        !control_listen(control_server->path, &fd, error)) {
        free(control_server);
        return NULL;
    }
    ev_io_init(&control_server->listener, on_call, fd, EV_READ);
    control_server->listener.data = control_server;
    ev_io_start(supervisor->loop, &control_server->listener);
    urgent_add(&control_server->listener);
    if (invocation->verbose)
        log_line("the control socket is %s", control_server->path);
    return control_server;
}

void control_server_close(struct control_server *control_server)
{
    if (!control_server)
        return;
    unlink(control_server->path);
    for (struct call *call = control_server->calls, *next; call; call = next) {
        next = call->next;
        if (call->awaited != AWAITS_NOTHING)
            answer(call, call->awaited == AWAITS_END ? NULL : "the daemon is stopping");
        hang_up(control_server, call);
    }
    ev_io_stop(control_server->supervisor->loop, &control_server->listener);
    urgent_remove(&control_server->listener);
    close(control_server->listener.fd);
    free(control_server);
}
