/* A binary min-heap of timers, each of which knows its own index. */
#include "dtlsvpn/base/timer_heap.h"

#include <assert.h>
#include <stdlib.h>

static void put(struct timer_heap *timers, struct heap_timer *timer, size_t index)
{
    timers->heap[index] = timer;
    timer->index = index;
}

/* Moves the timer up or down from its index, until the heap is in order. */
static void sift(struct timer_heap *timers, struct heap_timer *timer)
{
    struct heap_timer **heap = timers->heap;
    size_t index = timer->index;
    for (; index > 0 && heap[(index - 1) / 2]->due > timer->due; index = (index - 1) / 2)
        put(timers, heap[(index - 1) / 2], index);
    for (size_t child; (child = 2 * index + 1) < timers->count; index = child) {
        if (child + 1 < timers->count && heap[child + 1]->due < heap[child]->due)
            child++;
        if (heap[child]->due >= timer->due)
            break;
        put(timers, heap[child], index);
    }
    put(timers, timer, index);
}

static inline bool contains(const struct timer_heap *timers, const struct heap_timer *timer)
{
    return timer->index < timers->count && timers->heap[timer->index] == timer;
}

bool timer_heap_add(struct timer_heap *timers, struct heap_timer *timer, void *owner, usec_t due)
{
    if (timers->count == timers->capacity) {
        size_t capacity = 2 * timers->capacity + 16;
        struct heap_timer **grown =
            reallocarray(timers->heap, capacity, sizeof(struct heap_timer *));
        if (!grown)
            return false;
        timers->heap = grown;
        timers->capacity = capacity;
    }
    *timer = (struct heap_timer){.due = due, .index = timers->count++, .owner = owner};
    sift(timers, timer);
    return true;
}

void timer_heap_move(struct timer_heap *timers, struct heap_timer *timer, usec_t due)
{
    if (timer->due == due)
        return;
    assert(contains(timers, timer));
    timer->due = due;
    sift(timers, timer);
}

void timer_heap_remove(struct timer_heap *timers, struct heap_timer *timer)
{
    assert(contains(timers, timer));
    struct heap_timer *last = timers->heap[--timers->count];
    if (last == timer)
        return;
    last->index = timer->index;
    sift(timers, last);
}

usec_t timer_heap_deadline(const struct timer_heap *timers)
{
    return timers->count > 0 ? timers->heap[0]->due : NEVER;
}

void *timer_heap_due(const struct timer_heap *timers, usec_t now)
{
    return timers->count > 0 && timers->heap[0]->due <= now ? timers->heap[0]->owner : NULL;
}

void timer_heap_free(struct timer_heap *timers)
{
    free(timers->heap);
    *timers = (struct timer_heap){0};
}
