/* Writes a file that has no name yet, so that not even a kill or a power cut leaves a part of it.
 */
#include "atomic_write.h"

#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct draft {
    int fd;
    bool named;
    struct path name;
};

bool store_write_bytes(int fd, const void *content)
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
static bool open_draft(struct draft *draft, const char *folder)
{
    if (access("/proc/self/fd", F_OK) == 0)
        draft->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (draft->fd < 0) {
        draft->fd = mkostemp(draft->name.text, O_CLOEXEC);
        draft->named = draft->fd >= 0;
    }
    return draft->fd >= 0;
}

static bool link_draft(const struct draft *draft, const char *path)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", draft->fd);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* FAT has no links, and NFS no such rename. */
static bool publish_if_free(struct draft *draft, const char *path)
{
    if (!draft->named)
        return link_draft(draft, path);
    draft->named = renameat2(AT_FDCWD, draft->name.text, AT_FDCWD, path, RENAME_NOREPLACE) < 0;
    return !draft->named ||
           ((errno == EINVAL || errno == ENOSYS) && link(draft->name.text, path) == 0);
}

/* A link cannot replace a file, so a nameless draft borrows a free name for a moment. */
static bool publish_over(struct draft *draft, const char *path)
{
    if (!draft->named) {
        int fd = mkostemp(draft->name.text, O_CLOEXEC);
        if (fd < 0 || close(fd) < 0 || unlink(draft->name.text) < 0 ||
            !link_draft(draft, draft->name.text))
            return false;
    }
    draft->named = rename(draft->name.text, path) < 0;
    return !draft->named;
}

static bool publish(struct draft *draft, const char *path, const struct stat *replaced)
{
    if (replaced) /* only root can, and need */
        (void)!fchown(draft->fd, replaced->st_uid, replaced->st_gid);
    return fsync(draft->fd) == 0 &&
           (replaced ? publish_over(draft, path) : publish_if_free(draft, path));
}

bool store_file(const char *path, store_writer *writer, const void *content,
                const struct stat *replaced, struct error *error)
{
    struct path folder = files_folder_of(path);
    struct draft draft = {.fd = -1};
    if (!files_path(&draft.name, folder.text, ".dtlsvpn-XXXXXX", error))
        return false;
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool done = open_draft(&draft, folder.text) && writer(draft.fd, content) &&
                publish(&draft, path, replaced);
    if (!done && errno == EEXIST)
        error_set(error, EXIT_FAILURE, "%s exists, and is never overwritten; move it away first",
                  path);
    else if (!done)
        error_set(error, EXIT_FAILURE, "cannot write %s: %m", path);
    if (draft.named)
        unlink(draft.name.text);
    if (draft.fd >= 0)
        close(draft.fd);
    if (done)
        files_sync_folder(folder.text);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return done;
}
