/* Keeps encoded events in a bounded list, and sends one whenever the channel has room. */
#include "hook_queue.h"

#include "daemon/hook_event.h"

#include "dtlsvpn/base/log.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

/* A node's routes follow its clients' coming and going, so there is room for all to do both. */
enum { HANDOVERS_MAX = 4096, EVENTS_MAX = HANDOVERS_MAX + 2 * CLIENTS_MAX };

struct queued_event {
    struct queued_event *next;
    struct queued_event *prev;
    size_t size;
    uint8_t body[];
};

static void remove_first(struct hook_queue *queue)
{
    struct queued_event *first = queue->events;
    DL_DELETE(queue->events, first);
    queue->count--;
    free(first);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct hook_queue *queue = watcher->data;
    assert(queue->events && queue->count > 0);
    runtime_send(queue->runtime, TO_SUPERVISOR_HOOK_EVENT,
                 (struct bytes){queue->events->body, queue->events->size});
    remove_first(queue);
    if (!queue->events) {
        ev_io_stop(loop, watcher);
        queue->overflow_logged = false;
    }
}

void hook_queue_start(struct hook_queue *queue, struct runtime *runtime)
{
    *queue = (struct hook_queue){.runtime = runtime};
    ev_io_init(&queue->writable, on_writable, WORKER_CHANNEL_FD, EV_WRITE);
    queue->writable.data = queue;
}

void hook_queue_add(struct hook_queue *queue, const struct event *event)
{
    uint8_t memory[HOOK_EVENT_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    if (queue->stopped || !hook_event_write(&writer, event))
        return;
    struct queued_event *queued =
        queue->count < (event->kind == EVENT_HANDOVER ? HANDOVERS_MAX : EVENTS_MAX)
            ? malloc(sizeof *queued + writer.size)
            : NULL;
    if (!queued) {
        if (!queue->overflow_logged)
            log_line(
                "too many events are waiting for the privileged process; some hooks may not run");
        queue->overflow_logged = true;
        return;
    }
    queued->size = writer.size;
    memcpy(queued->body, memory, writer.size);
    DL_APPEND(queue->events, queued);
    queue->count++;
    ev_io_start(queue->runtime->loop, &queue->writable);
}

void hook_queue_stop(struct hook_queue *queue)
{
    while (queue->events)
        remove_first(queue);
    ev_io_stop(queue->runtime->loop, &queue->writable);
    queue->stopped = true;
}
