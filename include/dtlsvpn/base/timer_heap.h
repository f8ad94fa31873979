/* The deadlines of many things, earliest first: a binary heap. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

/* Lives inside its owner. */
struct heap_timer {
    usec_t due;
    size_t index;
    void *owner;
};

/* Starts zeroed. */
struct timer_heap {
    struct heap_timer **heap;
    size_t count;
    size_t capacity;
};

/* Fails without memory. */
MUST_CHECK bool timer_heap_add(struct timer_heap *timers, struct heap_timer *timer, void *owner,
                               usec_t due);
void timer_heap_move(struct timer_heap *timers, struct heap_timer *timer, usec_t due);
void timer_heap_remove(struct timer_heap *timers, struct heap_timer *timer);

usec_t timer_heap_deadline(const struct timer_heap *timers);
/* The owner of the earliest timer if that is due, else NULL. The timer stays in the heap. */
void *timer_heap_due(const struct timer_heap *timers, usec_t now);

void timer_heap_free(struct timer_heap *timers);
