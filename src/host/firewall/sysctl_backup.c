/* A backup's first line names the boot and the network namespace that it holds for. The others are
 * "PATH VALUE", or the mark. */
#include "sysctl_backup.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/log.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMPLETE "complete\n"

/* The bytes of a backup that are locked: by whoever is changing things, and by all who need them.
 */
enum { LOCK_CHANGE, LOCK_USERS };

struct line {
    char text[192];
};

/* A namespace's inode number can be reused, but its cookie (Linux 5.14) cannot. */
static struct line heading(void)
{
    uint64_t cookie = 0;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
        close(fd);
    }
    struct line line;
    snprintf(line.text, sizeof line.text, "%s %" PRIu64 "\n",
             sysctl_get("/proc/sys/kernel/random/boot_id").text, cookie);
    return line;
}

static bool lock(const struct sysctl_backup *backup, int command, short type, off_t byte)
{
    assert(backup->is_open);
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(backup->fd, command, &range)) == 0;
}

static bool read_text(struct sysctl_backup *backup, size_t size)
{
    struct line first = heading();
    backup->text = calloc(size + 1, 1);
    if (!backup->text || pread(backup->fd, backup->text, size, 0) < 0)
        return false;
    if (strncmp(backup->text, first.text, strlen(first.text)) != 0)
        sysctl_backup_clear(backup);
    return true;
}

/* The last user may remove the file while we wait for it. */
bool sysctl_backup_lock(struct sysctl_backup *backup, bool create)
{
    int flags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0);
    struct stat status;
    for (;; backup->is_open = false) {
        if (!backup->is_open && (backup->fd = open(backup->path, flags, 0600)) < 0)
            return false;
        backup->is_open = true;
        if (!lock(backup, F_OFD_SETLKW, F_WRLCK, LOCK_CHANGE) || fstat(backup->fd, &status) < 0)
            break;
        if (status.st_nlink == 0)
            close(backup->fd);
        else if (lock(backup, F_OFD_SETLKW, F_RDLCK, LOCK_USERS) &&
                 read_text(backup, (size_t)status.st_size))
            return true;
        else
            break;
    }
    int cause = errno;
    sysctl_backup_unlock(backup);
    errno = cause;
    return false;
}

void sysctl_backup_unlock(struct sysctl_backup *backup)
{
    free(backup->text);
    backup->text = NULL;
    lock(backup, F_OFD_SETLK, F_UNLCK, LOCK_CHANGE);
}

static bool append(struct sysctl_backup *backup, const char *line)
{
    size_t size = backup->text ? strlen(backup->text) : 0, added = strlen(line);
    char *grown = realloc(backup->text, size + added + 1);
    if (!grown)
        return false;
    backup->text = grown;
    memcpy(grown + size, line, added + 1);
    return write(backup->fd, line, added) == (ssize_t)added;
}

bool sysctl_backup_add(struct sysctl_backup *backup, const char *path)
{
    struct line line;
    snprintf(line.text, sizeof line.text, "%.100s %s\n", path, sysctl_get(path).text);
    return (backup->text || append(backup, heading().text)) && append(backup, line.text);
}

struct sysctl_value sysctl_backup_find(const struct sysctl_backup *backup, const char *path)
{
    struct line start;
    struct sysctl_value value = {""};
    int size = snprintf(start.text, sizeof start.text, "\n%.100s ", path);
    const char *found = backup->text ? strstr(backup->text, start.text) : NULL;
    if (found)
        snprintf(value.text, sizeof value.text, "%.*s", (int)strcspn(found + size, "\n"),
                 found + size);
    return value;
}

void sysctl_backup_restore(const struct sysctl_backup *backup)
{
    for (const char *at = backup->text; at && (at = strchr(at, '\n'));) {
        struct line line;
        at++;
        snprintf(line.text, sizeof line.text, "%.*s", (int)strcspn(at, "\n"), at);
        char *value = line.text;
        const char *path = strsep(&value, " ");
        /* A link may have gone meanwhile. */
        if (value && value[0] != '\0' && !sysctl_set(path, value) && errno != ENOENT)
            log_at(LOG_ERR, "cannot restore %s: %m", path);
    }
}

void sysctl_backup_clear(struct sysctl_backup *backup)
{
    free(backup->text);
    backup->text = NULL;
    (void)!ftruncate(backup->fd, 0);
}

bool sysctl_backup_mark_complete(struct sysctl_backup *backup)
{
    return sysctl_backup_is_complete(backup) || append(backup, COMPLETE);
}

bool sysctl_backup_is_complete(const struct sysctl_backup *backup)
{
    return backup->text && strstr(backup->text, "\n" COMPLETE);
}

bool sysctl_backup_is_last_user(const struct sysctl_backup *backup)
{
    return lock(backup, F_OFD_SETLK, F_WRLCK, LOCK_USERS);
}

/* A child process may hold the descriptor for a moment more, and with it the locks. */
void sysctl_backup_close(struct sysctl_backup *backup)
{
    if (sysctl_backup_is_last_user(backup))
        unlink(backup->path);
    lock(backup, F_OFD_SETLK, F_UNLCK, LOCK_USERS);
    sysctl_backup_unlock(backup);
    close(backup->fd);
    backup->is_open = false;
}
