/* For LD_PRELOAD: makes CLOCK_BOOTTIME, a daemon's clock, run $DRIFT_PPM parts in a million fast.
 *
 * A time namespace can shift that clock, but not change its rate. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define NANOSECONDS_PER_SECOND INT64_C(1000000000)

static double speed = 1;

__attribute__((constructor)) static void read_drift(void)
{
    speed += strtod(getenv("DRIFT_PPM") ?: "0", NULL) / 1e6;
}

static struct timespec scaled(struct timespec time, double factor)
{
    int64_t nanoseconds = time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec;
    nanoseconds += (int64_t)((double)nanoseconds * (factor - 1));
    return (struct timespec){(time_t)(nanoseconds / NANOSECONDS_PER_SECOND),
                             (long)(nanoseconds % NANOSECONDS_PER_SECOND)};
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock == CLOCK_BOOTTIME)
        *now = scaled(*now, speed);
    return result;
}

/* The daemon's deadlines are on that clock. libev's timer on the calendar has a further flag. */
int timerfd_settime(int fd, int flags, const struct itimerspec *setting, struct itimerspec *old)
{
    struct itimerspec real = *setting;
    if (flags == TFD_TIMER_ABSTIME)
        real.it_value = scaled(setting->it_value, 1 / speed);
    return (int)syscall(SYS_timerfd_settime, fd, flags, &real, old);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
