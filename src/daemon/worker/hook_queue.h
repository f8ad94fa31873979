/* Queues hook events for the supervisor, so that a busy supervisor holds up no packet. */
#pragma once

#include "runtime.h"

#include "dtlsvpn/tunnel/status.h"

/* All private. */
struct hook_queue {
    struct runtime *runtime;
    ev_io writable;              /* active while there are events */
    struct queued_event *events; /* oldest first */
    size_t count;
    bool overflow_logged;
    bool stopped;
};

void hook_queue_start(struct hook_queue *queue, struct runtime *runtime);

/* Ignores an event for which there is no hook. */
void hook_queue_add(struct hook_queue *queue, const struct event *event);

/* Drops what is queued, and ignores later events. The supervisor knows by itself that every peer
 * goes down with the worker. */
void hook_queue_stop(struct hook_queue *queue);
