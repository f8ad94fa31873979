/* The program's input and output are files in memory, so neither side can block the other. */
#include "dtlsvpn/host/process/program.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 10 };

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

int program_exec(const char *path, char *const *arguments, char *const *environment, int input,
                 int output)
{
    if (input < 0)
        input = open("/dev/null", O_RDONLY);
    if (input < 0 || dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        return errno;
    close_from(STDERR_FILENO + 1);
    for (int each = 1; each < NSIG; each++)
        signal(each, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(path, arguments, environment);
    return errno;
}

static int find_and_exec(void *context, void *exec_errno)
{
    char *const *arguments = context;
    char path[PATH_MAX];
    *(int *)exec_errno = find(arguments[0], path) ? program_exec(path, arguments, environ,
                                                                 CHILD_FIRST_FD, CHILD_FIRST_FD + 1)
                                                  : ENOENT;
    return EXIT_FAILURE;
}

static bool run(const char *const *arguments, int input, int output, struct error *error)
{
    const char *name = arguments[0];
    struct child child = {0};
    struct child_job job = {.name = name,
                            .run = find_and_exec,
                            .context = (void *)arguments,
                            .result_size = sizeof(int),
                            .timeout = TIMEOUT_SECONDS * SECOND,
                            .fds = {input, output},
                            .fd_count = 2};
    if (!child_start(&child, NULL, &job, error))
        return false;
    child_wait(&child, NEVER);
    int exec_errno = *(const int *)child.result;
    child_release(&child);
    if (exec_errno != 0)
        return fail(error, "cannot run %s: %s", name, strerror(exec_errno));
    if (child.timed_out)
        return fail(error, "%s was not done after %d s", name, TIMEOUT_SECONDS);
    char message[256] = "";
    if (pread(output, message, sizeof message - 1, 0) <= 0)
        snprintf(message, sizeof message, "it does not say why");
    return child.status == 0 ||
           fail(error, "%s failed: %.*s", name, (int)strcspn(message, "\n"), message);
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
