/* Writes to an unnamed temporary file, so that no crash or power cut leaves a partial one. */
#include "dtlsvpn/host/io/atomic_write.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/io/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/fs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct temporary_file {
    int fd;
    bool named;
    char name[PATH_MAX];
};

bool write_all_bytes(int fd, const void *content)
{
    const struct bytes *bytes = content;
    for (size_t done = 0; done < bytes->size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(fd, bytes->data + done, bytes->size - done));
        if (size < 0)
            return false;
        done += (size_t)size;
    }
    return true;
}

/* FAT and NFS have no nameless files, and without /proc none can be given a name. */
static bool open_temporary(struct temporary_file *temporary, const char *folder)
{
    if (access("/proc/self/fd", F_OK) == 0)
        temporary->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (temporary->fd < 0) {
        temporary->fd = mkostemp(temporary->name, O_CLOEXEC);
        temporary->named = temporary->fd >= 0;
    }
    return temporary->fd >= 0;
}

static bool link_temporary(const struct temporary_file *temporary, const char *path)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", temporary->fd);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* FAT has no links, and NFS no such rename. */
static bool publish_if_free(struct temporary_file *temporary, const char *path)
{
    if (!temporary->named)
        return link_temporary(temporary, path);
    temporary->named =
        syscall(SYS_renameat2, AT_FDCWD, temporary->name, AT_FDCWD, path, RENAME_NOREPLACE) < 0;
    return !temporary->named ||
           ((errno == EINVAL || errno == ENOSYS) && link(temporary->name, path) == 0);
}

/* A link cannot replace a file, so an unnamed file takes a free name for a moment. */
static bool publish_over(struct temporary_file *temporary, const char *path)
{
    if (!temporary->named) {
        int fd = mkostemp(temporary->name, O_CLOEXEC);
        if (fd < 0 || close(fd) < 0 || unlink(temporary->name) < 0 ||
            !link_temporary(temporary, temporary->name))
            return false;
    }
    temporary->named = rename(temporary->name, path) < 0;
    return !temporary->named;
}

static bool publish(struct temporary_file *temporary, const char *path, const struct stat *replaced)
{
    if (replaced) /* only root can, and only root needs to */
        (void)!fchown(temporary->fd, replaced->st_uid, replaced->st_gid);
    return fsync(temporary->fd) == 0 &&
           (replaced ? publish_over(temporary, path) : publish_if_free(temporary, path));
}

bool atomic_write(const char *path, content_writer *writer, const void *content,
                  const struct stat *replaced, struct error *error)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *folder = dirname(copy);
    struct temporary_file temporary = {.fd = -1};
    if (snprintf(temporary.name, sizeof temporary.name, "%s/.dtlsvpn-XXXXXX", folder) >= PATH_MAX)
        return fail_usage(error, "%.100s...: the path is too long", folder);
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool done = open_temporary(&temporary, folder) && writer(temporary.fd, content) &&
                publish(&temporary, path, replaced);
    if (!done && errno == EEXIST)
        error_set(error, EXIT_FAILURE, "%s exists, and is never overwritten; move it away first",
                  path);
    else if (!done)
        error_set(error, EXIT_FAILURE, "cannot write %s: %m", path);
    if (temporary.named)
        unlink(temporary.name);
    if (temporary.fd >= 0)
        close(temporary.fd);
    if (done)
        folder_sync(folder);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return done;
}

bool atomic_replace(const char *path, content_writer *writer, const void *content,
                    struct error *error)
{
    struct stat old;
    if (stat(path, &old) < 0)
        old = (struct stat){.st_uid = geteuid(), .st_gid = getegid()};
    return atomic_write(path, writer, content, &old, error);
}
