/* Takes calls on the control socket. Those that ask about the tunnel are passed to the carrier. */
#include "supervisor.h"

#include "waiting.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/urgent.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum { CALLS_MAX = 32, REQUEST_MAX = 32 };

enum awaited { AWAITS_NOTHING, AWAITS_NEXT_RELOAD, AWAITS_RELOAD, AWAITS_END };

struct call {
    ev_io watcher;
    struct desk *desk;
    char request[REQUEST_MAX];
    size_t size;
    enum awaited awaited;
    struct call *next;
    struct call *prev;
};

struct desk {
    struct supervisor *supervisor;
    const char *path;
    struct control_path default_path;
    bool shared; /* with a group */
    ev_io listener;
    struct call *calls; /* oldest first */
    size_t call_count;
};

static void hang_up(struct desk *desk, struct call *call)
{
    ev_io_stop(desk->supervisor->loop, &call->watcher);
    urgent_remove(&call->watcher);
    close(call->watcher.fd);
    DL_DELETE(desk->calls, call);
    desk->call_count--;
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
    const struct supervisor *supervisor = call->desk->supervisor;
    struct waiting waiting = waiting_list(supervisor->first_config, supervisor->config);
    send_object(call, json_pack("{sbss*}", "ok", true, "waiting",
                                waiting.text[0] != '\0' ? waiting.text : NULL));
}

static void serve(struct call *call)
{
    struct supervisor *supervisor = call->desk->supervisor;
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

void desk_begin_reload(struct desk *desk)
{
    for (struct call *call = desk->calls; call; call = call->next)
        if (call->awaited == AWAITS_NEXT_RELOAD)
            call->awaited = AWAITS_RELOAD;
}

void desk_end_reload(struct desk *desk, const char *problem)
{
    for (struct call *call = desk->calls, *next; call; call = next) {
        next = call->next;
        if (call->awaited != AWAITS_RELOAD)
            continue;
        if (problem)
            answer(call, problem);
        else
            confirm_reload(call);
        hang_up(desk, call);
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
        hang_up(call->desk, call);
}

static void on_call(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct desk *desk = watcher->data;
    int fd = accept4(watcher->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (desk->call_count == CALLS_MAX) /* callers that say nothing must not block the others */
        hang_up(desk, desk->calls);
    struct call *call = calloc(1, sizeof *call);
    if (!call) {
        close(fd);
        return;
    }
    call->desk = desk;
    ev_io_init(&call->watcher, on_request, fd, EV_READ);
    call->watcher.data = call;
    ev_io_start(loop, &call->watcher);
    urgent_add(&call->watcher);
    DL_APPEND(desk->calls, call);
    desk->call_count++;
}

bool desk_admit(struct desk *desk, gid_t group, struct error *error)
{
    if ((desk->shared || group != CONTROL_NO_GROUP) && !control_admit(desk->path, group, error))
        return false;
    desk->shared = group != CONTROL_NO_GROUP;
    return true;
}

struct desk *desk_open(struct supervisor *supervisor, struct error *error)
{
    const struct invocation *invocation = supervisor->invocation;
    struct desk *desk = calloc(1, sizeof *desk);
    if (!desk) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    desk->supervisor = supervisor;
    desk->path = invocation->control ? invocation->control : desk->default_path.text;
    int fd;
    if ((!invocation->control &&
         !control_default_path(invocation->file, &desk->default_path, error)) ||
        !control_listen(desk->path, &fd, error)) {
        free(desk);
        return NULL;
    }
    ev_io_init(&desk->listener, on_call, fd, EV_READ);
    desk->listener.data = desk;
    ev_io_start(supervisor->loop, &desk->listener);
    urgent_add(&desk->listener);
    if (invocation->verbose)
        log_line("the control socket is %s", desk->path);
    return desk;
}

void desk_close(struct desk *desk)
{
    if (!desk)
        return;
    unlink(desk->path);
    for (struct call *call = desk->calls, *next; call; call = next) {
        next = call->next;
        if (call->awaited != AWAITS_NOTHING)
            answer(call, call->awaited == AWAITS_END ? NULL : "the daemon is stopping");
        hang_up(desk, call);
    }
    ev_io_stop(desk->supervisor->loop, &desk->listener);
    urgent_remove(&desk->listener);
    close(desk->listener.fd);
    free(desk);
}
