/* What not every C library has a function for. */
#include "dtlsvpn/base/libc.h"

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* Linux has close_range() from 5.9. */
void close_from(int first)
{
    if (syscall(SYS_close_range, first, UINT_MAX, 0) == 0)
        return;
    close(first); /* so that there is room for one more */
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort();
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        long fd = strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd >= first && fd != dirfd(folder))
            close((int)fd);
    }
    closedir(folder);
}

uint64_t raise_file_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    bool raised = setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0;
    return raised ? limit.rlim_max : limit.rlim_cur;
}

bool rwlock_init_for_writer(pthread_rwlock_t *lock)
{
    pthread_rwlockattr_t attributes;
    if (pthread_rwlockattr_init(&attributes) != 0)
        return false;
#ifdef __GLIBC__ /* musl has no such choice */
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
#endif
    bool done = pthread_rwlock_init(lock, &attributes) == 0;
    pthread_rwlockattr_destroy(&attributes);
    return done;
}
