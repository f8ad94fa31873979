/* Forks, and watches a pidfd. posix_spawn() would wait until the program has been read from its
 * disk, and libev's child watchers would reap children that are not theirs. */
#include "dtlsvpn/host/process/child.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/log.h"

#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/process/nested_loop.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not even SIGKILL ends a process that a driver or a file system holds. */
#define KILL_TIMEOUT (1 * SECOND)

/* The longest that child_wait() delays a watcher of the nested loop. */
#define NESTED_LOOP_INTERVAL (1 * MILLISECOND)

/* A child that held the daemon's sockets would keep its firewall tables alive after a crash. */
static void keep_only(const int *fds, size_t count)
{
    int spare[CHILD_FDS_MAX];
    for (size_t i = 0; i < count; i++)
        spare[i] = fcntl(fds[i], F_DUPFD, CHILD_FIRST_FD + CHILD_FDS_MAX);
    for (size_t i = 0; i < count; i++)
        if (spare[i] < 0 || dup2(spare[i], CHILD_FIRST_FD + (int)i) < 0)
            _exit(EXIT_FAILURE);
    close_from(CHILD_FIRST_FD + (int)count);
}

/* As an exec would, leaves ignored signals ignored. */
static void unblock_without_handlers(const sigset_t *mask)
{
    for (int each = 1; each < NSIG; each++)
        if (signal(each, SIG_IGN) != SIG_IGN)
            signal(each, SIG_DFL);
    sigprocmask(SIG_SETMASK, mask, NULL);
}

static int exec_self(const char *const *arguments)
{
    execv("/proc/self/exe", (char *const *)arguments);
    log_at(LOG_ERR, "cannot run `%s %s` from /proc/self/exe: %m; is /proc mounted?", arguments[0],
           arguments[1]);
    return EXIT_FAILURE;
}

static _Noreturn void be_child(const struct child_job *job, void *result, pid_t parent,
                               const sigset_t *parent_mask)
{
    if (!job->outlives_parent && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    if (job->shares_signals)
        unblock_without_handlers(parent_mask);
    else
        setsid();
    nested_loop_set(NULL);
    prctl(PR_SET_NAME, job->name);
    if (!job->keeps_all_fds)
        keep_only(job->fds, job->fd_count);
    _exit(job->run ? job->run(job->context, result) : exec_self(job->self_arguments));
}

/* The signal handlers are the parent's, and must not run in the child. */
static pid_t fork_job(const struct child_job *job, void *result)
{
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, the kernel discards the exit status */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        be_child(job, result, parent, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

void child_kill(const struct child *child)
{
    if (child->pid == 0)
        return;
    kill(child->pid, SIGKILL); /* it may not lead a group, or not yet */
    kill(-child->pid, SIGKILL);
}

static void time_out(struct child *child)
{
    child->timed_out = true;
    child->deadline = NEVER;
    child_kill(child);
}

static void reap(struct child *child)
{
    if (child->loop) {
        ev_io_stop(child->loop, &child->pidfd);
        ev_timer_stop(child->loop, &child->timer);
    }
    close(child->pidfd.fd);
    waitpid(child->pid, &child->status, WNOHANG);
    child->timed_out &= WIFSIGNALED(child->status);
    child->pid = 0;
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    time_out(timer->data);
}

static void on_end(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct child *child = watcher->data;
    reap(child);
    if (child->job.done)
        child->job.done(child->job.context);
}

/* On failure the process is gone, and errno says why. */
static bool watch(struct child *child, pid_t pid)
{
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        int cause = errno;
        kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, &child->status, 0));
        errno = cause;
        return false;
    }
    usec_t timeout = child->job.timeout;
    child->pid = pid;
    child->deadline = timeout > 0 ? clock_now() + timeout : NEVER;
    ev_io_init(&child->pidfd, on_end, pidfd, EV_READ);
    ev_timer_init(&child->timer, on_timeout, (double)timeout / SECOND, 0);
    child->pidfd.data = child->timer.data = child;
    if (!child->loop)
        return true;
    ev_io_start(child->loop, &child->pidfd);
    ev_now_update(child->loop);
    if (timeout > 0)
        ev_timer_start(child->loop, &child->timer);
    return true;
}

bool child_start(struct child *child, struct ev_loop *loop, const struct child_job *job,
                 struct error *error)
{
    assert(!job->run != !job->self_arguments);
    assert(job->fd_count <= CHILD_FDS_MAX);
    child_release(child);
    *child = (struct child){.status = -1, .job = *job, .loop = loop};
    void *result = job->result_size == 0 ? NULL
                                         : mmap(NULL, job->result_size, PROT_READ | PROT_WRITE,
                                                MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (result == MAP_FAILED)
        return fail(error, "out of memory");
    child->result = result;
    pid_t pid = fork_job(job, result);
    if (pid > 0 && watch(child, pid))
        return true;
    error_set(error, EXIT_FAILURE, "cannot start a process: %m");
    child_release(child);
    return false;
}

bool child_wait(struct child *child, usec_t max_wait)
{
    usec_t limit = max_wait == NEVER ? NEVER : clock_now() + max_wait;
    while (child->pid != 0) {
        usec_t most = nested_loop_run_once() ? NESTED_LOOP_INTERVAL : HOUR;
        usec_t now = clock_now();
        usec_t pause = between(now, earlier(limit, child->deadline), now + most) - now;
        if (poll(&(struct pollfd){child->pidfd.fd, POLLIN, 0}, 1,
                 (int)((pause + MILLISECOND - 1) / MILLISECOND)) > 0) {
            reap(child);
        } else if (clock_now() >= child->deadline) {
            time_out(child);
            limit = earlier(limit, clock_now() + KILL_TIMEOUT);
        } else if (clock_now() >= limit) {
            return false;
        }
    }
    return true;
}

void child_release(struct child *child)
{
    child_kill(child);
    if (!child_wait(child, KILL_TIMEOUT))
        reap(child); /* only forgets it */
    if (child->result)
        munmap(child->result, child->job.result_size);
    child->result = NULL;
}
