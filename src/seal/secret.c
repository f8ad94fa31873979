/* Buffers that are wiped, in a process that is neither dumped nor swapped. */
#include "dtlsvpn/seal/secret.h"

#include "dtlsvpn/base/libc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

void secrets_guard(void)
{
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

/* Under a limit, locking would make later allocations fail. Untouched pages cost nothing. */
void secrets_lock_in_memory(void)
{
    const struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
    if (setrlimit(RLIMIT_MEMLOCK, &unlimited) == 0)
        mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT);
}

bool secret_new(struct span *secret, size_t size, struct error *error)
{
    secret->data = malloc(MAX(size, (size_t)1));
    secret->size = secret->data ? size : 0;
    return secret->data || fail(error, "out of memory");
}

/* The buffer has its full size at once, since realloc() would leave copies. */
bool secret_read(struct span *secret, int fd, size_t most, const char *name, struct error *error)
{
    if (!secret_new(secret, most + 1, error))
        return false;
    ssize_t size = 1;
    for (secret->size = 0; size > 0 && secret->size <= most; secret->size += (size_t)MAX(size, 0))
        size = TEMP_FAILURE_RETRY(read(fd, secret->data + secret->size, most + 1 - secret->size));
    if (size == 0)
        return true;
    if (size < 0)
        error_set(error, EXIT_USAGE, "%s: %m", name);
    else
        error_set(error, EXIT_USAGE, "%s: too large: the limit is %zu bytes", name, most);
    secret_free(secret);
    return false;
}

void secret_free(struct span *secret)
{
    if (secret->data)
        explicit_bzero(secret->data, secret->size);
    free(secret->data);
    *secret = (struct span){0};
}
