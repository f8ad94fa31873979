/* Starts and stops the worker, and exchanges messages with it. */
#include "worker_process.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/host/process/nested_loop.h"

#include <assert.h>
#include <errno.h>
#include <unistd.h>

enum { STOP_TIMEOUT_SECONDS = 10 };

_Static_assert(DRAIN_NODE_MAX < STOP_TIMEOUT_SECONDS * SECOND, "a node is not killed as it drains");

_Static_assert((int)WORKER_CHANNEL_FD == CHILD_FIRST_FD, "the worker finds its channel");

void worker_process_kill(struct worker_process *worker)
{
    worker->stopping = worker->killed = true;
    child_kill(&worker->child);
}

void worker_process_send(struct worker_process *worker, enum to_worker type, const void *body,
                         size_t size, int fd)
{
    assert(size <= CHANNEL_BODY_MAX);
    /* A worker that has ended will be reported when its end of the channel is seen closed. */
    if (channel_send(worker->channel.fd, type, body, size, fd) || errno == EPIPE ||
        errno == ECONNRESET)
        return;
    log_at(LOG_ERR, "the network process does not respond: %m");
    worker_process_kill(worker);
}

void worker_process_send_fd(struct worker_process *worker, enum to_worker type, uint32_t id, int fd)
{
    assert(fd >= 0);
    worker_process_send(worker, type, &id, sizeof id, fd);
    close(fd);
}

static void dispatch(struct worker_process *worker, const struct channel_message *request)
{
    struct bytes body = {request->body, request->size};
    if (request->fd < 0 && worker->on_request(worker->context, request->type, body))
        return;
    log_at(LOG_ERR,
           "stopping: the network process has made a request that is malformed or not allowed");
    worker_process_kill(worker);
}

static bool is_kept_while_stopping(uint8_t type)
{
    return type == TO_SUPERVISOR_USAGE || type == TO_SUPERVISOR_LAST_SEEN ||
           type == TO_SUPERVISOR_HOOK_EVENT;
}

static void on_channel(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct worker_process *worker = watcher->data;
    /* New settings change the host, as the callback that waits is doing, so they come after it. */
    if (nested_loop_is_running() && channel_next_is(watcher->fd, TO_SUPERVISOR_CONFIGURE))
        return;
    nested_loop_remove(watcher); /* no request may overtake one that waits for a child */
    struct channel_message request;
    enum channel_result result = channel_receive(watcher->fd, &request, false);
    if (result == CHANNEL_CLOSED)
        ev_break(loop, EVBREAK_ALL);
    else if (result == CHANNEL_MESSAGE &&
             (!worker->stopping || (is_kept_while_stopping(request.type) && !worker->killed)))
        dispatch(worker, &request);
    nested_loop_add(watcher);
}

static void on_stop_overdue(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    log_at(LOG_ERR, "the network process does not stop; killing it");
    worker_process_kill(timer->data);
}

bool worker_process_start(struct worker_process *worker, struct error *error)
{
    assert(worker->child.pid == 0);
    static const char *const arguments[] = {"dtlsvpnd", WORKER_ARGUMENT, NULL};
    int ends[2];
    if (!channel_open(ends))
        return fail(error, "cannot make a socket pair: %m");
    struct child_job job = {.name = "dtlsvpnd",
                            .self_arguments = arguments,
                            .fds = {ends[1]},
                            .fd_count = 1,
                            .shares_signals = true};
    /* Without a loop: the channel tells of its end, after its last requests have been read. */
    bool started = child_start(&worker->child, NULL, &job, error);
    close(ends[1]);
    if (!started) {
        close(ends[0]);
        return false;
    }
    ev_io_init(&worker->channel, on_channel, ends[0], EV_READ);
    ev_timer_init(&worker->stop_timer, on_stop_overdue, STOP_TIMEOUT_SECONDS, 0);
    worker->channel.data = worker->stop_timer.data = worker;
    ev_io_start(worker->loop, &worker->channel);
    nested_loop_add(&worker->channel);
    return true;
}

void worker_process_stop(struct worker_process *worker)
{
    assert(!worker->stopping);
    worker->stopping = true;
    worker_process_send(worker, TO_WORKER_STOP, NULL, 0, -1);
    ev_timer_start(worker->loop, &worker->stop_timer);
}

/* It is not trusted to end just because it has closed its channel. */
int worker_process_wait(struct worker_process *worker)
{
    nested_loop_remove(&worker->channel);
    child_wait(&worker->child, STOP_TIMEOUT_SECONDS * SECOND);
    child_release(&worker->child);
    return worker->child.status;
}
