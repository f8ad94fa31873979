/* The program's input and output are files in memory, so neither side can block the other. */
#include "dtlsvpn/host/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 10, PAUSE_US = 2000 };

static bool find_in(const char *folders, const char *name, char path[PATH_MAX])
{
    while (folders && *folders != '\0') {
        size_t size = strcspn(folders, ":");
        if (folders[0] == '/' &&
            snprintf(path, PATH_MAX, "%.*s/%s", (int)size, folders, name) < PATH_MAX &&
            access(path, X_OK) == 0)
            return true;
        folders += size + (folders[size] == ':');
    }
    return false;
}

static bool find(const char *name, char path[PATH_MAX])
{
    return find_in(getenv("PATH"), name, path) || find_in(PROGRAM_SYSTEM_PATH, name, path);
}

bool program_exists(const char *name)
{
    char path[PATH_MAX];
    return find(name, path);
}

int program_spawn(const char *path, char *const *arguments, char *const *environment, int input,
                  int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    int result = input >= 0 ? posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)
                            : posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                                               O_RDONLY, 0);
    for (int fd = STDOUT_FILENO; result == 0 && fd <= STDERR_FILENO; fd++)
        result = posix_spawn_file_actions_adddup2(&actions, output, fd);
    if (result == 0)
        result = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (result == 0)
        result = posix_spawn(pid, path, &actions, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

bool program_await(pid_t pid, unsigned seconds, int *status)
{
    for (long waited_us = 0; waited_us < seconds * 1000000L; waited_us += PAUSE_US) {
        if (waitpid(pid, status, WNOHANG) != 0)
            return true;
        usleep(PAUSE_US);
    }
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, status, 0));
    return false;
}

static bool run(const char *const *arguments, int input, int output, struct error *error)
{
    const char *name = arguments[0];
    char path[PATH_MAX];
    pid_t pid = 0;
    errno = find(name, path)
                ? program_spawn(path, (char *const *)arguments, environ, input, output, &pid)
                : ENOENT;
    if (errno != 0)
        return fail(error, "cannot run %s: %m", name);
    int status = -1;
    if (!program_await(pid, PATIENCE_SECONDS, &status))
        return fail(error, "%s was not done after %d s", name, PATIENCE_SECONDS);
    char said[256] = "";
    if (pread(output, said, sizeof said - 1, 0) <= 0)
        snprintf(said, sizeof said, "it does not say why");
    return status == 0 || fail(error, "%s failed: %.*s", name, (int)strcspn(said, "\n"), said);
}

bool program_run(const char *const *arguments, const char *input, struct error *error)
{
    int in = memfd_create("input", MFD_CLOEXEC);
    int out = memfd_create("output", MFD_CLOEXEC);
    bool done = in >= 0 && out >= 0 && pwrite(in, input, strlen(input), 0) >= 0
                    ? run(arguments, in, out, error)
                    : fail(error, "cannot run %s: %m", arguments[0]);
    if (in >= 0)
        close(in);
    if (out >= 0)
        close(out);
    return done;
}
