/* The deadlines of many things, earliest first: a binary heap. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

/* Lives inside its owner. */
struct alarm {
    usec_t due;
    size_t place;
    void *owner;
};

/* Starts zeroed. */
struct schedule {
    struct alarm **heap;
    size_t count;
    size_t capacity;
};

/* Fails without memory. */
MUST_CHECK bool schedule_add(struct schedule *schedule, struct alarm *alarm, void *owner,
                             usec_t due);
void schedule_move(struct schedule *schedule, struct alarm *alarm, usec_t due);
void schedule_remove(struct schedule *schedule, struct alarm *alarm);

usec_t schedule_deadline(const struct schedule *schedule);
/* The owner of the earliest alarm if that is due, else NULL. The alarm stays. */
void *schedule_due(const struct schedule *schedule, usec_t now);

void schedule_free(struct schedule *schedule);
