/* Changes the forwarding sysctls, and keeps a note of their old values for each IP version.
 *
 * A note's first line names the boot and the network namespace that it holds for. The others are
 * "PATH VALUE", in the order in which to write them back. */
#include "dtlsvpn/host/forwarding.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSCTL "/proc/sys/net/"

/* The bytes of a note that are locked: by whoever is changing things, and by all who need them. */
enum { LOCK_CHANGE, LOCK_USERS };

struct version {
    const char *name;
    const char *master;
    const char *side_effects[3]; /* patterns of what the kernel resets with the master switch */
    const char *advertisements;  /* or NULL */
};

static const struct version versions[] = {
    {"IPv4",
     SYSCTL "ipv4/conf/all/forwarding",
     {SYSCTL "ipv4/conf/*/forwarding", SYSCTL "ipv4/conf/all/accept_redirects"},
     NULL},
    {"IPv6",
     SYSCTL "ipv6/conf/all/forwarding",
     {SYSCTL "ipv6/conf/*/forwarding"},
     SYSCTL "ipv6/conf/*/accept_ra"},
};

struct note {
    FILE *file; /* NULL if it is not held */
    char path[PATH_MAX];
};

struct forwarding {
    struct note notes[COUNT_OF(versions)];
};

struct line {
    char text[128];
};

/* Empty if it cannot be read. */
static struct line read_line(const char *path)
{
    struct line line = {""};
    FILE *file = fopen(path, "re");
    if (file && fgets(line.text, sizeof line.text, file))
        line.text[strcspn(line.text, "\n")] = '\0';
    if (file)
        fclose(file);
    return line;
}

static bool holds(const char *path, const char *value)
{
    return strcmp(read_line(path).text, value) == 0;
}

static bool set(const char *path, const char *value)
{
    if (holds(path, value))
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
    snprintf(line.text, sizeof line.text, "%.64s %" PRIu64 "\n",
             read_line("/proc/sys/kernel/random/boot_id").text, cookie);
    return line;
}

static bool lock(const struct note *note, int command, short type, off_t byte)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(fileno(note->file), command, &range)) == 0;
}

/* Returns with LOCK_CHANGE held. The last user may remove the file while we wait for it. */
static bool open_note(struct note *note, int flags)
{
    for (;;) {
        int fd = open(note->path, O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
        note->file = fd >= 0 ? fdopen(fd, "a+") : NULL;
        if (!note->file) {
            if (fd >= 0)
                close(fd);
            return false;
        }
        struct stat status;
        if (!lock(note, F_OFD_SETLKW, F_WRLCK, LOCK_CHANGE) || fstat(fd, &status) < 0 ||
            status.st_nlink > 0)
            return true;
        fclose(note->file);
    }
}

static void put_back(FILE *file)
{
    struct line line;
    rewind(file);
    bool valid = fgets(line.text, sizeof line.text, file) && strcmp(line.text, heading().text) == 0;
    while (valid && fgets(line.text, sizeof line.text, file)) {
        char *value = line.text;
        const char *path = strsep(&value, " ");
        /* A link may have gone meanwhile. */
        if (value && !set(path, strsep(&value, "\n")) && errno != ENOENT)
            log_line("cannot put %s back: %m", path);
    }
}

static void release(struct note *note)
{
    if (!note->file)
        return;
    lock(note, F_OFD_SETLKW, F_WRLCK, LOCK_CHANGE);
    if (lock(note, F_OFD_SETLK, F_WRLCK, LOCK_USERS)) {
        put_back(note->file);
        unlink(note->path);
    }
    fclose(note->file);
    note->file = NULL;
}

static void note_values(FILE *file, const char *pattern)
{
    glob_t found = {0};
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            fprintf(file, "%s %s\n", found.gl_pathv[i], read_line(found.gl_pathv[i]).text);
    globfree(&found);
}

/* With accept_ra at 1, a link that starts to forward loses the routes that routers advertised. */
static bool keep_advertisements(FILE *file, const char *pattern)
{
    glob_t found = {0};
    bool done = true;
    size_t count = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; done && i < count; i++) {
        const char *path = found.gl_pathv[i];
        char sibling[PATH_MAX];
        snprintf(sibling, sizeof sibling, "%.*sforwarding", (int)(basename(path) - path), path);
        if (holds(path, "1") && holds(sibling, "0"))
            done = fprintf(file, "%s 1\n", path) > 0 && fflush(file) == 0 &&
                   (set(path, "2") || errno == ENOENT);
    }
    globfree(&found);
    return done;
}

/* Each value is in the note before it changes. */
static bool turn_on(FILE *file, const struct version *version)
{
    put_back(file);
    if (ftruncate(fileno(file), 0) < 0)
        return false;
    rewind(file);
    fprintf(file, "%s%s 0\n", heading().text, version->master);
    for (const char *const *pattern = version->side_effects; *pattern; pattern++)
        note_values(file, *pattern);
    return fflush(file) == 0 &&
           (!version->advertisements || keep_advertisements(file, version->advertisements)) &&
           set(version->master, "1");
}

static bool hold(struct note *note, const struct version *version, struct error *error)
{
    /* Where the host forwards already, or lacks this version, we can do without a note. */
    if (!folder_make(FOLDER_RUN_STATE, 0755, error))
        return !holds(version->master, "0");
    if (!open_note(note, O_CREAT))
        return !holds(version->master, "0") || fail(error, "cannot write %s: %m", note->path);
    bool done = lock(note, F_OFD_SETLKW, F_RDLCK, LOCK_USERS) &&
                (!holds(version->master, "0") || turn_on(note->file, version));
    if (!done)
        error_set(error, EXIT_FAILURE,
                  "cannot turn on %s forwarding: %m; set %s to 1 before the daemon starts",
                  version->name, version->master);
    lock(note, F_OFD_SETLK, F_UNLCK, LOCK_CHANGE);
    return done;
}

struct forwarding *forwarding_start(bool ipv4, bool ipv6, struct error *error)
{
    struct forwarding *forwarding = calloc(1, sizeof *forwarding);
    if (!forwarding) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    const bool wanted[COUNT_OF(versions)] = {ipv4, ipv6};
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct note *note = &forwarding->notes[i];
        snprintf(note->path, sizeof note->path, FOLDER_RUN_STATE "/forwarding-%s-%llu",
                 versions[i].name, folder_network_namespace());
        if (!wanted[i] && open_note(note, 0))
            release(note);
        if (wanted[i] && !hold(note, &versions[i], error)) {
            forwarding_stop(forwarding);
            return NULL;
        }
    }
    return forwarding;
}

bool forwarding_is_on(uint16_t version)
{
    return !holds(versions[version == 6].master, "0");
}

void forwarding_stop(struct forwarding *forwarding)
{
    for (size_t i = 0; forwarding && i < COUNT_OF(versions); i++)
        release(&forwarding->notes[i]);
    free(forwarding);
}
