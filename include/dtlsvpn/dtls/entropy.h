/* A library's random generator. */
#pragma once

#include "dtlsvpn/base/random.h"
#include "dtlsvpn/dtls/library.h"

/* Ends the process if the generator fails, since nothing is safe without it. */
struct random_source entropy_source_of(enum library library);

/* For what belongs to no layer. */
static inline struct random_source entropy_source(void)
{
    return entropy_source_of(LIBRARY_OPENSSL);
}
