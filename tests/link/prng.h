/* Seeded random numbers for test links: SplitMix64, whose state is any 64-bit number. */
#pragma once

#include <math.h>
#include <stdint.h>

static inline uint64_t prng_next(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* The state of another sequence, which depends on nothing but `seed` and `label`. */
static inline uint64_t prng_derive(uint64_t seed, uint64_t label)
{
    uint64_t state = prng_next(&seed) + label;
    return prng_next(&state);
}

/* In [least, most). */
static inline double prng_uniform(uint64_t *state, double least, double most)
{
    return least + (most - least) * (double)(prng_next(state) >> 11) * 0x1p-53;
}

/* In [least, most), with every decade as likely as any other. */
static inline double prng_log_uniform(uint64_t *state, double least, double most)
{
    return exp(prng_uniform(state, log(least), log(most)));
}

static inline double prng_exponential(uint64_t *state, double mean)
{
    return -mean * log(1 - prng_uniform(state, 0, 1));
}
