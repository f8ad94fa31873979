/* For LD_PRELOAD: shifts the calendar clock, and no other, as setting the date would.
 *
 * $CALENDAR_SHIFT names a file whose text is the shift in seconds. It is mapped at the start, since
 * a sandbox may forbid files later, so change it in place. A time namespace cannot shift this
 * clock.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { SHIFT_TEXT_SIZE = 32, DECIMAL = 10, NANOSECONDS_PER_MICROSECOND = 1000 };

static const char *shift_text = "0";

__attribute__((constructor)) static void map_shift(void)
{
    int fd = open(getenv("CALENDAR_SHIFT") ?: "", O_RDONLY | O_CLOEXEC);
    shift_text = mmap(NULL, SHIFT_TEXT_SIZE, PROT_READ, MAP_SHARED, fd, 0);
    if (shift_text == MAP_FAILED)
        abort();
    close(fd);
}

static time_t shift(void)
{
    return strtol(shift_text, NULL, DECIMAL);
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
