/* Time as a value. Only host/ reads a clock; everything else is told what time it is. */
#pragma once

#include <stdint.h>

/* Microseconds: a duration, or an instant on a clock that never goes back and starts above 0. */
typedef uint64_t usec_t;

#define MILLISECOND ((usec_t)1000)
#define SECOND      (1000 * MILLISECOND)
#define MINUTE      (60 * SECOND)
#define HOUR        (60 * MINUTE)

/* The deadline of something that is not due. */
#define NEVER UINT64_MAX

static inline usec_t earlier(usec_t a, usec_t b)
{
    return a < b ? a : b;
}

static inline usec_t later(usec_t a, usec_t b)
{
    return a > b ? a : b;
}

/* If the bounds cross, the lower one counts. */
static inline usec_t between(usec_t least, usec_t duration, usec_t most)
{
    return later(least, earlier(duration, most));
}

/* `first`, doubled `count` times, but no more than `most`. */
static inline usec_t backoff(usec_t first, unsigned count, usec_t most)
{
    return earlier(first << (count < 20 ? count : 20), most);
}

static inline double milliseconds(usec_t duration)
{
    return (double)duration / (double)MILLISECOND;
}
