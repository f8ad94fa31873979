/* Carries messages from any thread to the one that runs an event loop, in order. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <ev.h>
#include <pthread.h>

struct thread_queue_receiver {
    /* Both parts stay valid, and may be changed, until `finish` has returned. */
    void (*take)(void *context, void *head, struct span data);
    void (*finish)(void *context); /* after each batch */
    void *context;
};

struct thread_queue {
    struct ev_loop *loop;
    ev_async wake;
    struct thread_queue_receiver receiver;
    struct message_buffer {
        uint8_t *memory;
        size_t size;
        size_t capacity;
    } filling, draining;
    pthread_mutex_t lock; /* for `filling` */
};

void thread_queue_start(struct thread_queue *queue, struct ev_loop *loop,
                        struct thread_queue_receiver receiver);
/* Discards what is left. */
void thread_queue_stop(struct thread_queue *queue);

/* Copies a message. Fails without memory, or if more than `backlog_max` bytes are waiting. */
MUST_CHECK bool thread_queue_put(struct thread_queue *queue, struct bytes head, struct bytes data,
                                 size_t backlog_max);

/* Has `finish` called soon, even without a message. */
void thread_queue_wake(struct thread_queue *queue);
/* The loop does this by itself. */
void thread_queue_drain(struct thread_queue *queue);
