/* Names, opens and finds control sockets. */
#include "dtlsvpn/host/io/control_socket.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/io/folder.h"
#include "dtlsvpn/host/io/ipc_channel.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A default path is FOLDER/NAME-HASH-NAMESPACE.sock. */
#define FOLDER           FOLDER_RUN_STATE
#define NAMESPACE_SUFFIX "-%llu.sock"

enum { NAME_LENGTH_MAX = 24, BACKLOG = 16, REQUEST_MAX = 64, DAEMONS_LISTED_MAX = 256 };

struct stem {
    char text[NAME_LENGTH_MAX + sizeof "-01234567"];
};

/* FNV-1a. It only tells apart files of the same name. */
static uint32_t hash_text(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; *text != '\0'; text++)
        hash = (hash ^ (uint8_t)*text) * 16777619U;
    return hash;
}

/* The part of a default path that stands for the file. */
static struct stem stem_of(const char *config_file)
{
    const char *file_name = base_name(config_file);
    const char *extension = strrchr(file_name, '.');
    size_t size = extension && extension > file_name ? (size_t)(extension - file_name) : SIZE_MAX;
    char name[NAME_LENGTH_MAX + 1] = "";
    for (size_t i = 0; i < MIN(size, NAME_LENGTH_MAX) && file_name[i] != '\0'; i++)
        name[i] = isalnum((unsigned char)file_name[i]) || file_name[i] == '-' ? file_name[i] : '_';

    char absolute[PATH_MAX];
    uint32_t hash = hash_text(realpath(config_file, absolute) ? absolute : config_file);
    struct stem stem;
    snprintf(stem.text, sizeof stem.text, "%s-%08x", name, hash);
    return stem;
}

bool control_default_path(const char *config_file, struct control_path *path, struct error *error)
{
    int length = snprintf(path->text, sizeof path->text, "%s/%s" NAMESPACE_SUFFIX, FOLDER,
                          stem_of(config_file).text, folder_network_namespace());
    if (length < 0 || (size_t)length >= sizeof path->text)
        return fail(error, "%s is too long a path for a socket; use --control PATH", FOLDER);
    return folder_make(FOLDER, 0755, error);
}

static bool socket_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (path[0] == '\0' || strlen(path) >= sizeof address->sun_path)
        return fail_usage(error, "'%s': a control socket's path has 1 to %zu characters", path,
                          sizeof address->sun_path - 1);
    memcpy(address->sun_path, path, strlen(path));
    return true;
}

/* Returns a non-blocking socket, or -1 with errno set. */
static int connect_to(const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)address, sizeof *address) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool means_no_daemon(int cause)
{
    return cause == ECONNREFUSED || cause == ENOENT;
}

/* A socket that we may not try counts as in use. */
static bool is_abandoned(const struct sockaddr_un *address)
{
    int fd = connect_to(address);
    if (fd < 0)
        return means_no_daemon(errno);
    close(fd);
    return false;
}

static bool clear_path(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return true; /* bind() will say what is wrong, if anything is */
    if (!S_ISSOCK(status.st_mode))
        return fail(error, "%s exists and is not a socket; choose another --control PATH", path);
    if (!is_abandoned(address))
        return fail(error, "another daemon runs at %s; stop it, or choose another --control PATH",
                    path);
    return unlink(path) == 0 || fail(error, "cannot remove the old socket %s: %m", path);
}

bool control_listen(const char *path, int *fd, struct error *error)
{
    struct sockaddr_un address;
    if (!socket_address(path, &address, error) || !clear_path(&address, error))
        return false;
    /* Linux gives the file the mode of the socket, so it is never open to others. */
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && fchmod(*fd, S_IRUSR | S_IWUSR) == 0 &&
        bind(*fd, (const struct sockaddr *)&address, sizeof address) == 0 &&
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

/* Lists the running daemons whose sockets match `pattern`, and returns how many it has listed. */
static size_t list_daemons(const char *pattern, struct control_path *paths, size_t most)
{
    glob_t sockets = {0};
    size_t count = 0;
    bool any = glob(pattern, 0, NULL, &sockets) == 0;
    for (size_t i = 0; any && i < sockets.gl_pathc && count < most; i++) {
        struct sockaddr_un address;
        struct error ignored;
        if (socket_address(sockets.gl_pathv[i], &address, &ignored) && !is_abandoned(&address))
            memcpy(paths[count++].text, address.sun_path, sizeof address.sun_path);
    }
    globfree(&sockets);
    return count;
}

size_t control_find(const char *config_file, struct control_path *paths, size_t most)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/%s-*.sock", FOLDER, stem_of(config_file).text);
    return list_daemons(pattern, paths, most);
}

/* Counts the daemons whose sockets match `pattern`. With one, gives its address; with more, an
 * error that lists them. */
static size_t count_daemons(const char *pattern, struct sockaddr_un *address, struct error *error)
{
    struct control_path paths[DAEMONS_LISTED_MAX];
    size_t count = list_daemons(pattern, paths, COUNT_OF(paths));
    if (count == 1)
        return socket_address(paths[0].text, address, error);
    char list[sizeof error->message] = "";
    for (size_t i = 0; i < count; i++) {
        size_t size = strlen(list);
        snprintf(list + size, sizeof list - size, " %.*s", (int)sizeof paths[i].text,
                 paths[i].text);
    }
    if (count > 1)
        error_set(error, EXIT_USAGE, "%zu daemons are running; give --control one of:%s", count,
                  list);
    return count;
}

static bool find_daemon(bool anywhere, struct sockaddr_un *address, struct error *error)
{
    char ours[PATH_MAX];
    snprintf(ours, sizeof ours, "%s/*" NAMESPACE_SUFFIX, FOLDER, folder_network_namespace());
    size_t count = count_daemons(ours, address, error);
    if (count == 0 && anywhere)
        count = count_daemons(FOLDER "/*.sock", address, error);
    if (count == 0 && access(FOLDER, R_OK | X_OK) < 0 && errno == EACCES)
        return fail(error, "cannot look for a daemon in %s: %m; try with sudo", FOLDER);
    if (count == 0)
        return fail(error, "no daemon is running (none in %s); start dtlsvpnd, or give --control",
                    FOLDER);
    return count == 1;
}

bool control_request(const char *path, const char *request, int *fd, struct error *error)
{
    struct sockaddr_un address;
    bool anywhere =
        strcmp(request, "down") != 0 && strncmp(request, "portal ", strlen("portal ")) != 0;
    if (!(path ? socket_address(path, &address, error) : find_daemon(anywhere, &address, error)))
        return false;
    *fd = connect_to(&address);
    if (*fd < 0 && means_no_daemon(errno))
        return fail(error, "no daemon is running at %s", address.sun_path);
    if (*fd < 0)
        return fail(error, "cannot reach the daemon at %s: %m%s", address.sun_path,
                    errno == EACCES ? "; try with sudo" : "");

    char line[REQUEST_MAX];
    snprintf(line, sizeof line, "%s\n", request);
    /* A daemon that turns us away may have closed already; its answer is still there to read. */
    if ((send(*fd, line, strlen(line), MSG_NOSIGNAL) >= 0 || errno == EPIPE) &&
        fcntl(*fd, F_SETFL, 0) == 0)
        return true;
    error_set(error, EXIT_FAILURE, "cannot write to the daemon at %s: %m", address.sun_path);
    close(*fd);
    *fd = -1;
    return false;
}

int control_receive_socket(int connection, struct control_socket_request request)
{
    struct channel_message answer;
    if (send(connection, &request, sizeof request, MSG_NOSIGNAL) != sizeof request ||
        channel_receive(connection, &answer, true) != CHANNEL_MESSAGE)
        return -1;
    return answer.fd;
}
