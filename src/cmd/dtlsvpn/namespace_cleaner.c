/* A child in a session of its own, which waits for a pipe to close. */
#include "namespace_cleaner.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/process/process_network.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define GRACE (2 * SECOND)

/* The pidfd makes sure that the process is still the one that was looked at. */
static bool signal_if_here(pid_t pid, int number)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0)
        return false;
    bool sent = process_network(pid) == NETWORK_SAME &&
                syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0) == 0;
    close(pidfd);
    return sent;
}

/* Returns whether there was any. */
static bool signal_all(pid_t spared, int number)
{
    bool any = false;
    DIR *processes = opendir("/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        unsigned long pid;
        if (parse_number(entry->d_name, 1, INT_MAX, &pid) && (pid_t)pid != getpid() &&
            (pid_t)pid != spared)
            any |= signal_if_here((pid_t)pid, number);
    }
    if (processes)
        closedir(processes);
    return any;
}

static int be_cleaner(void *context, void *result)
{
    (void)result;
    pid_t parent = *(const pid_t *)context;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    (void)!TEMP_FAILURE_RETRY(read(CHILD_FIRST_FD, &(char){0}, 1));
    if (!signal_all(parent, SIGTERM))
        return EXIT_SUCCESS;
    usec_t start = clock_now();
    do
        usleep(10 * MILLISECOND);
    while (signal_all(parent, clock_now() < start + GRACE ? SIGCONT : SIGKILL) &&
           clock_now() < start + 2 * GRACE);
    return EXIT_SUCCESS;
}

bool namespace_cleaner_start(struct namespace_cleaner *cleaner, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(error, "cannot make a pipe: %m");
    *cleaner = (struct namespace_cleaner){.trigger = ends[1]};
    struct child_job job = {.name = "dtlsvpn-clean",
                            .run = be_cleaner,
                            .context = &(pid_t){getpid()},
                            .fds = {ends[0]},
                            .fd_count = 1,
                            .outlives_parent = true};
    bool started = child_start(&cleaner->child, NULL, &job, error);
    close(ends[0]);
    if (!started)
        close(ends[1]);
    return started;
}

void namespace_cleaner_finish(struct namespace_cleaner *cleaner)
{
    close(cleaner->trigger);
    child_wait(&cleaner->child, NEVER);
}
