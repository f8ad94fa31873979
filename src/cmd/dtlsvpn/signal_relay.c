/* The program stays in this process group, so a terminal's keys reach it by themselves. */
#include "signal_relay.h"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_SIGNAL_BASE = 128 };

static const int signals[] = {SIGTERM, SIGINT,  SIGHUP,  SIGQUIT, SIGUSR1,
                              SIGUSR2, SIGALRM, SIGTSTP, SIGCHLD};

static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static bool is_pending(int number)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, number) == 1;
}

/* The shell takes its terminal back only when this process stops too. Some programs, such as
 * top(1), answer Ctrl-Z with a SIGSTOP to themselves. */
static void follow_stop(struct signal_relay *relay)
{
    pid_t program = *relay->program;
    siginfo_t change = {0};
    if (waitid(P_PID, (id_t)program, &change, WSTOPPED | WNOHANG) < 0 || change.si_pid == 0 ||
        (change.si_status != SIGTSTP && !relay->is_asked_to_stop && !is_pending(SIGTSTP)))
        return;
    relay->is_asked_to_stop = false;
    suffer(SIGTSTP);
    kill(program, SIGCONT);
}

/* A terminal that hangs up tells only the leader of its session. */
static bool has_reached_program(const struct signalfd_siginfo *signal)
{
    return signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGALRM &&
           (signal->ssi_signo != SIGHUP || getsid(0) != getpid());
}

/* Under nohup(1), say. A signal that is blocked arrives all the same. */
static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void take_own_signal(struct signal_relay *relay, int number)
{
    if (number == SIGTSTP)
        suffer(SIGTSTP);
    else if (number != SIGCHLD && !is_ignored(number))
        relay->interruption = number;
}

static void on_signal(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct signal_relay *relay = watcher->data;
    struct signalfd_siginfo signal;
    if (read(watcher->fd, &signal, sizeof signal) != sizeof signal)
        return;
    int number = (int)signal.ssi_signo;
    if (*relay->program == 0) {
        take_own_signal(relay, number);
        return;
    }
    relay->is_asked_to_stop |= number == SIGTSTP;
    if (number == SIGCHLD)
        follow_stop(relay);
    else if (!has_reached_program(&signal))
        kill(*relay->program, number);
}

bool signal_relay_start(struct signal_relay *relay, struct ev_loop *loop, const pid_t *program,
                        struct error *error)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&set, signals[i]);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return fail(error, "cannot watch for signals: %m");
    *relay = (struct signal_relay){.program = program};
    sigprocmask(SIG_BLOCK, &set, &relay->old_mask);
    ev_io_init(&relay->watcher, on_signal, fd, EV_READ);
    relay->watcher.data = relay;
    ev_io_start(loop, &relay->watcher);
    return true;
}

void signal_relay_stop(struct signal_relay *relay, struct ev_loop *loop)
{
    ev_io_stop(loop, &relay->watcher);
    close(relay->watcher.fd);
}

int signal_relay_exit_status(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    if (WTERMSIG(wait_status) == SIGINT)
        suffer(SIGINT);
    return EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
}
