/* The heap behind a schedule. */
#include "dtlsvpn/base/schedule.h"

#include <stdlib.h>

static void put(struct schedule *schedule, struct alarm *alarm, size_t place)
{
    schedule->heap[place] = alarm;
    alarm->place = place;
}

/* Finds the alarm's place, starting from the one that it names. */
static void settle(struct schedule *schedule, struct alarm *alarm)
{
    struct alarm **heap = schedule->heap;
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

bool schedule_add(struct schedule *schedule, struct alarm *alarm, void *owner, usec_t due)
{
    if (schedule->count == schedule->capacity) {
        size_t capacity = 2 * schedule->capacity + 16;
        struct alarm **grown = reallocarray(schedule->heap, capacity, sizeof(struct alarm *));
        if (!grown)
            return false;
        schedule->heap = grown;
        schedule->capacity = capacity;
    }
    *alarm = (struct alarm){.due = due, .place = schedule->count++, .owner = owner};
    settle(schedule, alarm);
    return true;
}

void schedule_move(struct schedule *schedule, struct alarm *alarm, usec_t due)
{
    if (alarm->due == due)
        return;
    alarm->due = due;
    settle(schedule, alarm);
}

void schedule_remove(struct schedule *schedule, struct alarm *alarm)
{
    struct alarm *last = schedule->heap[--schedule->count];
    if (last == alarm)
        return;
    last->place = alarm->place;
    settle(schedule, last);
}

usec_t schedule_deadline(const struct schedule *schedule)
{
    return schedule->count > 0 ? schedule->heap[0]->due : NEVER;
}

void *schedule_due(const struct schedule *schedule, usec_t now)
{
    return schedule->count > 0 && schedule->heap[0]->due <= now ? schedule->heap[0]->owner : NULL;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->heap);
    *schedule = (struct schedule){0};
}
