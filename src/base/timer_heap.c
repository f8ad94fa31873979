/* The heap behind a schedule. */
#include "dtlsvpn/base/timer_heap.h"

#include <stdlib.h>

static void put(struct timer_heap *schedule, struct heap_timer *alarm, size_t place)
{
    schedule->heap[place] = alarm;
    alarm->place = place;
}

/* Finds the alarm's place, starting from the one that it names. */
static void settle(struct timer_heap *schedule, struct heap_timer *alarm)
{
    struct heap_timer **heap = schedule->heap;
    size_t place = alarm->place;
    for (; place > 0 && heap[(place - 1) / 2]->due > alarm->due; place = (place - 1) / 2)
        put(schedule, heap[(place - 1) / 2], place);
    for (size_t child; (child = 2 * place + 1) < schedule->count; place = child) {
        if (child + 1 < schedule->count && heap[child + 1]->due < heap[child]->due)
            child++;
        if (heap[child]->due >= alarm->due)
            break;
        put(schedule, heap[child], place);
    }
    put(schedule, alarm, place);
}

bool timer_heap_add(struct timer_heap *schedule, struct heap_timer *alarm, void *owner, usec_t due)
{
    if (schedule->count == schedule->capacity) {
        size_t capacity = 2 * schedule->capacity + 16;
        struct heap_timer **grown =
            reallocarray(schedule->heap, capacity, sizeof(struct heap_timer *));
        if (!grown)
            return false;
        schedule->heap = grown;
        schedule->capacity = capacity;
    }
    *alarm = (struct heap_timer){.due = due, .place = schedule->count++, .owner = owner};
    settle(schedule, alarm);
    return true;
}

void timer_heap_move(struct timer_heap *schedule, struct heap_timer *alarm, usec_t due)
{
    if (alarm->due == due)
        return;
    alarm->due = due;
    settle(schedule, alarm);
}

void timer_heap_remove(struct timer_heap *schedule, struct heap_timer *alarm)
{
    struct heap_timer *last = schedule->heap[--schedule->count];
    if (last == alarm)
        return;
    last->place = alarm->place;
    settle(schedule, last);
}

usec_t timer_heap_deadline(const struct timer_heap *schedule)
{
    return schedule->count > 0 ? schedule->heap[0]->due : NEVER;
}

void *timer_heap_due(const struct timer_heap *schedule, usec_t now)
{
    return schedule->count > 0 && schedule->heap[0]->due <= now ? schedule->heap[0]->owner : NULL;
}

void timer_heap_free(struct timer_heap *schedule)
{
    free(schedule->heap);
    *schedule = (struct timer_heap){0};
}
