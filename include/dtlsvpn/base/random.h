/* A source of random bytes that is handed in, so that a simulation can seed it. */
#pragma once

#include <stddef.h>

struct random_source {
    void (*fill)(void *context, void *out, size_t size); /* cannot fail */
    void *context;
};

static inline void random_fill(const struct random_source *source, void *out, size_t size)
{
    source->fill(source->context, out, size);
}
