/* Sends hook events to the supervisor as it has room for them, so that a busy one holds up no
 * packet.
 */
#include "worker.h"

#include "daemon/hook_event.h"

#include "dtlsvpn/base/log.h"

#include <stdlib.h>
#include <utlist.h>

enum { BACKLOG_MAX = 4096 };

struct queued_event {
    struct queued_event *next;
    struct queued_event *prev;
    size_t size;
    uint8_t body[];
};

static void forget_first(struct hook_queue *hook_queue)
{
    struct queued_event *first = hook_queue->backlog;
    DL_DELETE(hook_queue->backlog, first);
    hook_queue->count--;
    free(first);
}

static void on_room(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct worker *worker = watcher->data;
    struct hook_queue *hook_queue = &worker->hook_queue;
    worker_request(worker, REQUEST_HOOK_EVENT,
                   (struct bytes){hook_queue->backlog->body, hook_queue->backlog->size});
    forget_first(hook_queue);
    if (!hook_queue->backlog) {
        ev_io_stop(loop, watcher);
        hook_queue->overrun = false;
    }
}

void hook_queue_start(struct worker *worker)
{
    ev_io_init(&worker->hook_queue.room, on_room, worker->channel.fd, EV_WRITE);
    worker->hook_queue.room.data = worker;
}

void hook_queue_add(struct worker *worker, const struct event *event)
{
    struct hook_queue *hook_queue = &worker->hook_queue;
    uint8_t memory[HOOK_EVENT_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    if (hook_queue->ended || !hook_event_write(&writer, event))
        return;
    struct queued_event *fresh =
        hook_queue->count < BACKLOG_MAX ? malloc(sizeof *fresh + writer.size) : NULL;
    if (!fresh) {
        if (!hook_queue->overrun)
            log_line("the privileged process falls behind; some hooks may not run");
        hook_queue->overrun = true;
        return;
    }
    fresh->size = writer.size;
    memcpy(fresh->body, memory, writer.size);
    DL_APPEND(hook_queue->backlog, fresh);
    hook_queue->count++;
    ev_io_start(worker->loop, &hook_queue->room);
}

void hook_queue_stop(struct worker *worker)
{
    while (worker->hook_queue.backlog)
        forget_first(&worker->hook_queue);
    ev_io_stop(worker->loop, &worker->hook_queue.room);
    worker->hook_queue.ended = true;
}
