/* CLOCK_BOOTTIME and a timerfd on it. */
#include "dtlsvpn/host/io/clock.h"

#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

/* Beyond this, an early wake-up of an idle machine costs more than setting the timer again. */
#define EARLINESS_MAX (100 * MILLISECOND)

usec_t clock_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    /* The hour keeps "long ago" from lying before the clock's start. */
    return HOUR + (usec_t)time.tv_sec * SECOND + (usec_t)time.tv_nsec / 1000;
}

usec_t clock_cpu_time(pthread_t thread)
{
    clockid_t id;
    struct timespec time = {0};
    if (pthread_getcpuclockid(thread, &id) == 0)
        clock_gettime(id, &time);
    return (usec_t)time.tv_sec * SECOND + (usec_t)time.tv_nsec / 1000;
}

double clock_calendar(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int64_t clock_calendar_at(usec_t then)
{
    return (int64_t)(clock_calendar() - (double)(clock_now() - then) / SECOND);
}

bool clock_timer_open(struct clock_timer *timer)
{
    *timer =
        (struct clock_timer){timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC), NEVER};
    return timer->fd >= 0;
}

void clock_timer_set(struct clock_timer *timer, usec_t deadline)
{
    if (deadline >= timer->armed_for && deadline - timer->armed_for <= EARLINESS_MAX)
        return;
    struct itimerspec setting = {0}; /* zero disarms */
    if (deadline != NEVER) {
        usec_t since_boot = later(deadline, HOUR + 1) - HOUR;
        setting.it_value.tv_sec = (time_t)(since_boot / SECOND);
        setting.it_value.tv_nsec = (long)(since_boot % SECOND * 1000);
    }
    timerfd_settime(timer->fd, TFD_TIMER_ABSTIME, &setting, NULL);
    timer->armed_for = deadline;
}

void clock_timer_acknowledge(struct clock_timer *timer)
{
    uint64_t expirations;
    if (read(timer->fd, &expirations, sizeof expirations) > 0)
        timer->armed_for = NEVER;
}
