/* A library's generator as a random_source. */
#include "dtlsvpn/dtls/entropy.h"

#include "dtlsvpn/base/log.h"

#include <stdlib.h>

static void fill(void *context, void *out, size_t size)
{
    enum library library = *(const enum library *)context;
    if (library_random(library, out, size))
        return;
    log_at(LOG_ERR, "%s's random generator has failed", library_title(library));
    abort();
}

struct random_source entropy_source_of(enum library library)
{
    static enum library libraries[LIBRARY_COUNT] = {LIBRARY_OPENSSL, LIBRARY_GNUTLS};
    return (struct random_source){fill, &libraries[library]};
}
