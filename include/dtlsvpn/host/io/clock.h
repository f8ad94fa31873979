/* The time, and a timer for one deadline. Both count the time that the machine is suspended. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/time.h"

#include <pthread.h>

usec_t clock_now(void);

/* Seconds since 1970, for people. Nothing is timed by it. */
double clock_calendar(void);

/* The whole seconds since 1970 at a past clock_now(), by the calendar as it is set now. */
int64_t clock_calendar_at(usec_t then);

struct clock_timer {
    int fd; /* readable once the deadline has come */
    usec_t armed_for;
};

MUST_CHECK bool clock_timer_open(struct clock_timer *timer);
/* Cheap when the deadline keeps moving a little later: the timer then fires early. */
void clock_timer_set(struct clock_timer *timer, usec_t deadline);
/* After it has fired. */
void clock_timer_acknowledge(struct clock_timer *timer);

/* How long a thread of this process has run. */
usec_t clock_cpu_time(pthread_t thread);
