/* RAND_bytes as a random_source. */
#include "dtlsvpn/dtls/entropy.h"

#include "dtlsvpn/base/log.h"

#include <openssl/rand.h>
#include <stdlib.h>

static void fill(void *context, void *out, size_t size)
{
    (void)context;
    if (RAND_bytes_ex(NULL, out, size, 0) == 1)
        return;
    log_at(LOG_ERR, "OpenSSL's random generator has failed");
    abort();
}

struct random_source entropy_source(void)
{
    return (struct random_source){.fill = fill};
}
