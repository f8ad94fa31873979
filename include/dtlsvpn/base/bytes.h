/* Views of memory that someone else owns, and the few macros that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */

#define MUST_CHECK      __attribute__((warn_unused_result))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Bytes that the receiver of the view may change in place. */
struct span {
    uint8_t *data;
    size_t size;
};

static inline struct bytes span_bytes(struct span span)
{
    return (struct bytes){span.data, span.size};
}
