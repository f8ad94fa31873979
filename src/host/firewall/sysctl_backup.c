/* A note's first line names the boot and the network namespace that it holds for. The others are
 * "PATH VALUE", or the mark. */
#include "sysctl_backup.h"

#include "dtlsvpn/base/log.h"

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

/* The bytes of a note that are locked: by whoever is changing things, and by all who need them. */
enum { LOCK_CHANGE, LOCK_USERS };

struct line {
    char text[192];
};

struct sysctl_value sysctl_get(const char *path)
{
    struct sysctl_value value = {""};
    FILE *file = fopen(path, "re");
    if (file && fgets(value.text, sizeof value.text, file))
        value.text[strcspn(value.text, "\n")] = '\0';
    if (file)
        fclose(file);
    return value;
}

bool sysctl_is(const char *path, const char *value)
{
    return strcmp(sysctl_get(path).text, value) == 0;
}

bool sysctl_set(const char *path, const char *value)
{
    if (sysctl_is(path, value))
        return true;
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool done = write(fd, value, strlen(value)) > 0;
    close(fd);
    return done;
}

/* A namespace's inode number is used again once it has gone; its cookie, since Linux 5.14, is not.
 */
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

static bool lock(const struct sysctl_backup *note, int command, short type, off_t byte)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(note->fd, command, &range)) == 0;
}

static bool read_text(struct sysctl_backup *note, size_t size)
{
    struct line first = heading();
    note->text = calloc(size + 1, 1);
    if (!note->text || pread(note->fd, note->text, size, 0) < 0)
        return false;
    if (strncmp(note->text, first.text, strlen(first.text)) != 0)
        sysctl_backup_clear(note);
    return true;
}

/* The last user may remove the file while we wait for it. */
bool sysctl_backup_lock(struct sysctl_backup *note, bool create)
{
    int flags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | (create ? O_CREAT : 0);
    struct stat status;
    for (;; note->is_open = false) {
        if (!note->is_open && (note->fd = open(note->path, flags, 0600)) < 0)
            return false;
        note->is_open = true;
        if (!lock(note, F_OFD_SETLKW, F_WRLCK, LOCK_CHANGE) || fstat(note->fd, &status) < 0)
            break;
        if (status.st_nlink == 0)
            close(note->fd);
        else if (lock(note, F_OFD_SETLKW, F_RDLCK, LOCK_USERS) &&
                 read_text(note, (size_t)status.st_size))
            return true;
        else
            break;
    }
    int cause = errno;
    sysctl_backup_unlock(note);
    errno = cause;
    return false;
}

void sysctl_backup_unlock(struct sysctl_backup *note)
{
    free(note->text);
    note->text = NULL;
    lock(note, F_OFD_SETLK, F_UNLCK, LOCK_CHANGE);
}

static bool append(struct sysctl_backup *note, const char *line)
{
    size_t size = note->text ? strlen(note->text) : 0, added = strlen(line);
    char *grown = realloc(note->text, size + added + 1);
    if (!grown)
        return false;
    note->text = grown;
    memcpy(grown + size, line, added + 1);
    return write(note->fd, line, added) == (ssize_t)added;
}

bool sysctl_backup_add(struct sysctl_backup *note, const char *path)
{
    struct line line;
    snprintf(line.text, sizeof line.text, "%.100s %s\n", path, sysctl_get(path).text);
    return (note->text || append(note, heading().text)) && append(note, line.text);
}

struct sysctl_value sysctl_backup_find(const struct sysctl_backup *note, const char *path)
{
    struct line start;
    struct sysctl_value value = {""};
    int size = snprintf(start.text, sizeof start.text, "\n%.100s ", path);
    const char *found = note->text ? strstr(note->text, start.text) : NULL;
    if (found)
        snprintf(value.text, sizeof value.text, "%.*s", (int)strcspn(found + size, "\n"),
                 found + size);
    return value;
}

void sysctl_backup_put_back(const struct sysctl_backup *note)
{
    for (const char *at = note->text; at && (at = strchr(at, '\n'));) {
        struct line line;
        at++;
        snprintf(line.text, sizeof line.text, "%.*s", (int)strcspn(at, "\n"), at);
        char *value = line.text;
        const char *path = strsep(&value, " ");
        /* A link may have gone meanwhile. */
        if (value && value[0] != '\0' && !sysctl_set(path, value) && errno != ENOENT)
            log_line("cannot put %s back: %m", path);
    }
}

void sysctl_backup_clear(struct sysctl_backup *note)
{
    free(note->text);
    note->text = NULL;
    (void)!ftruncate(note->fd, 0);
}

bool sysctl_backup_mark_complete(struct sysctl_backup *note)
{
    return sysctl_backup_is_complete(note) || append(note, COMPLETE);
}

bool sysctl_backup_is_complete(const struct sysctl_backup *note)
{
    return note->text && strstr(note->text, "\n" COMPLETE);
}

bool sysctl_backup_is_last_user(const struct sysctl_backup *note)
{
    return lock(note, F_OFD_SETLK, F_WRLCK, LOCK_USERS);
}

/* A child process may hold the descriptor for a moment more, and with it the locks. */
void sysctl_backup_close(struct sysctl_backup *note)
{
    if (sysctl_backup_is_last_user(note))
        unlink(note->path);
    lock(note, F_OFD_SETLK, F_UNLCK, LOCK_USERS);
    sysctl_backup_unlock(note);
    close(note->fd);
    note->is_open = false;
}
