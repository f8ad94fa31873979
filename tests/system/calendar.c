/* For LD_PRELOAD: shifts the calendar clock, and no other, as setting the date would.
 *
 * $CALENDAR_SHIFT names a symbolic link whose text is the shift in seconds. A link can be replaced
 * at once while the program runs, and read without allocating. A time namespace cannot shift this
 * clock. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { SHIFT_TEXT_SIZE = 32, DECIMAL = 10, NANOSECONDS_PER_MICROSECOND = 1000 };

static time_t shift(void)
{
    const char *link = getenv("CALENDAR_SHIFT");
    char text[SHIFT_TEXT_SIZE] = "";
    /* Not readlink(): a sanitizer wraps that, and may ask for the time while it starts. */
    if (!link || syscall(SYS_readlinkat, AT_FDCWD, link, text, sizeof text - 1) < 0)
        return 0;
    return strtol(text, NULL, DECIMAL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += shift();
    return result;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
    (void)zone;
    struct timespec exact = {0};
    int result = clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / NANOSECONDS_PER_MICROSECOND};
    return result;
}

time_t time(time_t *now)
{
    struct timespec exact = {0};
    clock_gettime(CLOCK_REALTIME, &exact);
    if (now)
        *now = exact.tv_sec;
    return exact.tv_sec;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
