/* Makes a folder and those above it. */
#include "dtlsvpn/host/io/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PARENT_MODE = 0755 };

const char *folder_state(void)
{
    return getenv("STATE_DIRECTORY") ?: "/var/lib/dtlsvpn";
}

unsigned long long folder_network_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/net", &status) == 0 ? status.st_ino : 0;
}

bool folder_make(const char *path, mode_t mode, struct error *error)
{
    char part[PATH_MAX];
    if (strlen(path) >= sizeof part)
        return fail_usage(error, "%.100s...: the path is too long", path);
    for (size_t end = strspn(path, "/"); path[end] != '\0';) {
        end += strcspn(path + end, "/");
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        end += strspn(path + end, "/");
        bool last = path[end] == '\0';
        bool made = mkdir(part, last ? mode : PARENT_MODE) == 0;
        if (made && last)
            chmod(part, mode); /* whatever the umask */
        if (!made && errno != EEXIST)
            return fail(error, "cannot make the folder %s: %m%s", part,
                        errno == EACCES ? "; try with sudo" : "");
    }
    return true;
}

void folder_sync(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}
