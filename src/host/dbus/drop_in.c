/* The process that wrote a file holds a lock on it. */
#include "drop_in.h"

#include "dtlsvpn/host/io/folder.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* It gets its suffix last, so that NetworkManager and a sweep see it only whole and locked. Only
 * its owner can open it, so nobody else can hold the lock. */
bool drop_in_write(struct drop_in *drop_in, const char *text, struct error *error)
{
    if (!folder_make(DROP_IN_FOLDER, 0755, error))
        return false;
    char draft[] = DROP_IN_PREFIX "XXXXXX";
    struct drop_in fresh = {.lock = mkostemp(draft, O_CLOEXEC)};
    snprintf(fresh.path, sizeof fresh.path, "%s.conf", draft);
    if (fresh.lock >= 0 && flock(fresh.lock, LOCK_EX) == 0 &&
        dprintf(fresh.lock, "%s", text) >= 0 && rename(draft, fresh.path) == 0) {
        drop_in_remove(drop_in);
        *drop_in = fresh;
        return true;
    }
    error_set(error, EXIT_FAILURE, "cannot write a file in " DROP_IN_FOLDER ": %m");
    if (fresh.lock >= 0) {
        unlink(draft);
        close(fresh.lock);
    }
    return false;
}

bool drop_in_remove(struct drop_in *drop_in)
{
    if (drop_in->path[0] == '\0')
        return false;
    unlink(drop_in->path);
    close(drop_in->lock);
    drop_in->path[0] = '\0';
    return true;
}

bool drop_in_sweep(void)
{
    bool removed = false;
    glob_t paths = {0};
    bool any = glob(DROP_IN_PREFIX "??????.conf", 0, NULL, &paths) == 0;
    for (size_t i = 0; any && i < paths.gl_pathc; i++) {
        int lock = open(paths.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        removed |=
            lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 && unlink(paths.gl_pathv[i]) == 0;
        if (lock >= 0)
            close(lock);
    }
    globfree(&paths);
    return removed;
}
