/* Senders fill one buffer while the receiver works through the other, so a steady stream allocates
 * nothing, and the lock is held only for a copy. */
#include "thread_queue.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* What a burst has taken beyond this is given back. */
enum { CAPACITY_KEPT = 1 << 20 };

struct frame {
    alignas(max_align_t) size_t head_size;
    size_t data_size;
};

static size_t frame_size(const struct frame *frame)
{
    return roundup(sizeof *frame + frame->head_size + frame->data_size, alignof(struct frame));
}

static bool reserve(struct message_buffer *buffer, size_t size)
{
    size_t needed = buffer->size + size;
    uint8_t *grown = needed > buffer->capacity ? realloc(buffer->memory, 2 * needed) : NULL;
    if (grown)
        *buffer = (struct message_buffer){grown, buffer->size, 2 * needed};
    return needed <= buffer->capacity;
}

bool thread_queue_put(struct thread_queue *queue, struct bytes head, struct bytes data,
                      size_t backlog_max)
{
    struct frame frame = {head.size, data.size};
    struct message_buffer *buffer = &queue->filling;
    pthread_mutex_lock(&queue->lock);
    bool fits = buffer->size <= backlog_max && reserve(buffer, frame_size(&frame));
    if (fits) {
        uint8_t *end = mempcpy(buffer->memory + buffer->size, &frame, sizeof frame);
        end = mempcpy(end, head.data, head.size);
        if (data.size > 0)
            memcpy(end, data.data, data.size);
        buffer->size += frame_size(&frame);
    }
    pthread_mutex_unlock(&queue->lock);
    thread_queue_wake(queue);
    return fits;
}

void thread_queue_wake(struct thread_queue *queue)
{
    ev_async_send(queue->loop, &queue->wake);
}

void thread_queue_drain(struct thread_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    struct message_buffer batch = queue->filling;
    queue->filling = queue->draining;
    pthread_mutex_unlock(&queue->lock);

    for (size_t at = 0; at < batch.size;) {
        struct frame *frame = (struct frame *)(batch.memory + at);
        struct span data = {(uint8_t *)(frame + 1) + frame->head_size, frame->data_size};
        at += frame_size(frame);
        queue->receiver.take(queue->receiver.context, frame + 1, data);
    }
    queue->receiver.finish(queue->receiver.context);
    bool keep = batch.capacity <= CAPACITY_KEPT;
    if (!keep)
        free(batch.memory);
    queue->draining = keep ? (struct message_buffer){batch.memory, 0, batch.capacity}
                           : (struct message_buffer){0};
}

static void on_wake(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)loop, (void)events;
    thread_queue_drain(watcher->data);
}

void thread_queue_start(struct thread_queue *queue, struct ev_loop *loop,
                        struct thread_queue_receiver receiver)
{
    *queue = (struct thread_queue){
        .loop = loop, .receiver = receiver, .lock = PTHREAD_MUTEX_INITIALIZER};
    ev_async_init(&queue->wake, on_wake);
    queue->wake.data = queue;
    ev_async_start(loop, &queue->wake);
}

void thread_queue_stop(struct thread_queue *queue)
{
    if (queue->loop)
        ev_async_stop(queue->loop, &queue->wake);
    free(queue->filling.memory);
    free(queue->draining.memory);
}
