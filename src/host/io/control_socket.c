/* Listens on a control socket, and connects to one. */
#include "dtlsvpn/host/io/control_socket.h"

#include "dtlsvpn/host/io/ipc_channel.h"
#include "dtlsvpn/host/io/socket_options.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* A path that is too long for an address is reached through a descriptor of its folder. */
#define OPEN_FOLDER "/proc/self/fd/"

enum {
    BACKLOG = 1024,
    REQUEST_MAX = 64,
    ADDRESS_MAX = sizeof((struct sockaddr_un *)0)->sun_path - 1,
    FILE_NAME_MAX = ADDRESS_MAX - (sizeof OPEN_FOLDER "2147483647/" - 1),
};

static bool check_length(const char *path, struct error *error)
{
    const char *slash = strrchr(path, '/');
    size_t size = strlen(path);
    return (size > 0 && size <= ADDRESS_MAX) ||
           (slash && size < PATH_MAX && strlen(slash + 1) <= FILE_NAME_MAX) ||
           fail_usage(error,
                      "'%.200s': a control socket's path has 1 to %d characters, or at most %d "
                      "after its last slash",
                      path, ADDRESS_MAX, FILE_NAME_MAX);
}

/* bind() or connect(), for a path of a checked length. Sets errno on failure. */
static bool attach(int fd, const char *path, bool listening)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *slash = strrchr(path, '/');
    int folder = -1;
    if (strlen(path) <= ADDRESS_MAX || !slash) {
        snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    } else {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%.*s", (int)(slash + 1 - path), path);
        folder = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (folder < 0)
            return false;
        snprintf(address.sun_path, sizeof address.sun_path, OPEN_FOLDER "%d%s", folder, slash);
    }
    const struct sockaddr *any = (const struct sockaddr *)&address;
    int result = listening ? bind(fd, any, sizeof address) : connect(fd, any, sizeof address);
    if (folder >= 0)
        close_keeping_errno(folder);
    return result == 0;
}

/* Returns a non-blocking socket, or -1 with errno set. */
static int connect_to(const char *path)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 || attach(fd, path, false) ? fd : close_keeping_errno(fd);
}

static bool means_no_daemon(int cause)
{
    return cause == ECONNREFUSED || cause == ENOENT;
}

bool control_is_abandoned(const char *path)
{
    int fd = connect_to(path);
    if (fd < 0)
        return means_no_daemon(errno);
    close(fd);
    return false;
}

static bool clear_path(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return true; /* bind() will say what is wrong, if anything is */
    if (!S_ISSOCK(status.st_mode))
        return fail(error, "%s exists and is not a socket; choose another --control PATH", path);
    if (!control_is_abandoned(path))
        return fail(error, "another daemon runs at %s; stop it, or choose another --control PATH",
                    path);
    return unlink(path) == 0 || fail(error, "cannot remove the old socket %s: %m", path);
}

bool control_listen(const char *path, int *fd, struct error *error)
{
    if (!check_length(path, error) || !clear_path(path, error))
        return false;
    /* Linux gives the file the mode of the socket, so it is never open to others. */
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && fchmod(*fd, S_IRUSR | S_IWUSR) == 0 && attach(*fd, path, true) &&
        listen(*fd, BACKLOG) == 0)
        return true;
    error_set(error, EXIT_FAILURE, "cannot listen at %s: %m; choose another --control PATH", path);
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return false;
}

bool control_find_group(const char *name, gid_t *group, struct error *error)
{
    const struct group *entry = name ? getgrnam(name) : NULL;
    *group = entry ? entry->gr_gid : CONTROL_NO_GROUP;
    return !name || entry ||
           fail_usage(error, "control-group: there is no group '%s'; see addgroup(8)", name);
}

bool control_admit(const char *path, gid_t group, struct error *error)
{
    bool shared = group != CONTROL_NO_GROUP;
    if ((shared && lchown(path, (uid_t)-1, group) < 0) ||
        fchmodat(AT_FDCWD, path, shared ? 0660 : 0600, AT_SYMLINK_NOFOLLOW) < 0)
        return fail(error, "control-group: cannot change who may use %s: %m", path);
    return true;
}

bool control_request(const char *path, const char *request, int *fd, struct error *error)
{
    if (!check_length(path, error))
        return false;
    *fd = connect_to(path);
    if (*fd < 0 && means_no_daemon(errno))
        return fail(error, "no daemon is running at %s", path);
    if (*fd < 0)
        return fail(error, "cannot reach the daemon at %s: %m%s", path,
                    errno == EACCES ? "; try with sudo" : "");

    char line[REQUEST_MAX];
    snprintf(line, sizeof line, "%s\n", request);
    /* A daemon that turns us away may have closed already; its answer is still there to read. */
    if ((send(*fd, line, strlen(line), MSG_NOSIGNAL) >= 0 || errno == EPIPE) &&
        fcntl(*fd, F_SETFL, 0) == 0)
        return true;
    error_set(error, EXIT_FAILURE, "cannot write to the daemon at %s: %m", path);
    close(*fd);
    *fd = -1;
    return false;
}

static bool ask_for(int connection, struct control_item_request request,
                    struct channel_message *answer)
{
    return send(connection, &request, sizeof request, MSG_NOSIGNAL) == sizeof request &&
           channel_receive(connection, answer, true) == CHANNEL_MESSAGE;
}

int control_receive_socket(int connection, struct control_item_request request)
{
    struct channel_message answer;
    return ask_for(connection, request, &answer) ? answer.fd : -1;
}

bool control_receive_value(int connection, struct control_item_request request, void *value,
                           size_t size)
{
    struct channel_message answer;
    if (!ask_for(connection, request, &answer) || answer.size != size)
        return false;
    memcpy(value, answer.body, size);
    return true;
}
