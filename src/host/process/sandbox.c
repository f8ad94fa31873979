/* The seccomp allow-list. Calls go by name, so that one list serves every architecture: each has
 * only some of them, and 32-bit ones have second versions for 64-bit times and offsets. */
#include "dtlsvpn/host/process/sandbox.h"

#include "dtlsvpn/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define SANITIZED
#elif defined __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

/* Linux 4.14, which can kill all threads at once. */
enum { API_LEVEL_NEEDED = 3 };

static const char allowed[] =
    /* descriptors */
    "read readv write writev close lseek _llseek fstat fstat64 "
    /* sockets */
    "recv recvfrom recvmsg recvmmsg recvmmsg_time64 send sendto sendmsg sendmmsg "
    "getsockopt setsockopt getsockname getpeername accept4 "
    /* the event loop; libev makes its set anew when it suspects a stale entry */
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 poll ppoll ppoll_time64 "
    /* time */
    "clock_gettime clock_gettime64 gettimeofday time timerfd_settime timerfd_settime64 "
    "nanosleep clock_nanosleep clock_nanosleep_time64 restart_syscall "
    /* memory; malloc() and qsort() ask how large the machine is */
    "brk munmap mremap madvise sched_getaffinity sysinfo "
    /* threads, of which one may only be starting */
    "futex futex_time64 sched_yield rseq set_robust_list getpid gettid exit exit_group "
    /* abort() */
    "rt_sigaction rt_sigprocmask rt_sigreturn sigreturn "
    "getrandom";

static const char for_forwarding[] = "bind connect shutdown splice pipe2";

/* Libraries try these on their own account, as malloc() does in /proc, and can do without. */
static const char refused[] =
    "open openat access faccessat faccessat2 stat stat64 readlink readlinkat";

#ifdef SANITIZED
/* To find leaks and to name functions, a sanitizer traces the process and reads its files. */
static const char for_instruments[] =
    "open openat readlink readlinkat getdents getdents64 stat newfstatat pread64 fcntl ioctl pipe "
    "pipe2 mmap mprotect clone ptrace wait4 prctl sigaltstack getppid getrlimit prlimit64";
#elif defined COVERAGE
/* For `tools/check --coverage`: gcov writes its counts at the exit. */
static const char for_instruments[] = "open openat fcntl access mkdir mkdirat";
#else
static const char for_instruments[] = "";
#endif

struct filter {
    scmp_filter_ctx context;
    int result; /* the first failure, as a negative errno */
};

static bool is_among(const char *name, const char *names)
{
    size_t size = strlen(name);
    for (const char *at = names; (at = strstr(at, name)) != NULL; at += size)
        if ((at == names || at[-1] == ' ') && (at[size] == ' ' || at[size] == '\0'))
            return true;
    return false;
}

/* `condition` may be NULL. What a sanitizer needs has no other rule. */
static void add(struct filter *filter, uint32_t action, const char *names,
                const struct scmp_arg_cmp *condition)
{
    char name[32];
    for (int size; sscanf(names, "%31s%n", name, &size) == 1; names += size) {
        int number = seccomp_syscall_resolve_name(name);
        bool overruled = (condition || action != SCMP_ACT_ALLOW) && is_among(name, for_instruments);
        if (number != __NR_SCMP_ERROR && !overruled && filter->result == 0)
            filter->result = seccomp_rule_add_array(filter->context, action, number,
                                                    condition ? 1 : 0, condition);
    }
}

static void add_if(struct filter *filter, uint32_t action, const char *names, unsigned argument,
                   uint32_t mask, uint32_t value)
{
    add(filter, action, names, &(struct scmp_arg_cmp){argument, SCMP_CMP_MASKED_EQ, mask, value});
}

static void add_rules(struct filter *filter)
{
    static const uint32_t commands[] = {F_GETFD, F_SETFD, F_GETFL, F_SETFL};
    add(filter, SCMP_ACT_ALLOW, allowed, NULL);
    add(filter, SCMP_ACT_ALLOW, for_instruments, NULL);
    add(filter, SCMP_ACT_ERRNO(EACCES), refused, NULL);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        add_if(filter, SCMP_ACT_ALLOW, "fcntl fcntl64", 1, UINT32_MAX, commands[i]);
    add_if(filter, SCMP_ACT_ALLOW, "mmap mmap2 mprotect", 2, PROT_EXEC, 0);
    /* abort() again. musl's names only a thread, and so works for the first one only. */
    add_if(filter, SCMP_ACT_ALLOW, "tgkill tkill", 0, UINT32_MAX, (uint32_t)getpid());
    /* musl's stdio asks whether each stream that it writes is a terminal. */
    add_if(filter, SCMP_ACT_ERRNO(ENOTTY), "ioctl", 1, UINT32_MAX, TIOCGWINSZ);
    /* With that flag, this is how glibc does fstat(). */
    add_if(filter, SCMP_ACT_ALLOW, "newfstatat fstatat64", 3, AT_EMPTY_PATH, AT_EMPTY_PATH);
    add_if(filter, SCMP_ACT_ERRNO(EACCES), "newfstatat fstatat64", 3, AT_EMPTY_PATH, 0);
    add_if(filter, SCMP_ACT_ALLOW, "statx", 2, AT_EMPTY_PATH, AT_EMPTY_PATH);
    add_if(filter, SCMP_ACT_ERRNO(EACCES), "statx", 2, AT_EMPTY_PATH, 0);
}

static void add_forwarding_rules(struct filter *filter)
{
    add(filter, SCMP_ACT_ALLOW, for_forwarding, NULL);
    add_if(filter, SCMP_ACT_ALLOW, "socket", 0, UINT32_MAX, AF_INET);
    add_if(filter, SCMP_ACT_ALLOW, "socket", 0, UINT32_MAX, AF_INET6);
    add_if(filter, SCMP_ACT_ALLOW, "fcntl fcntl64", 1, UINT32_MAX, F_SETPIPE_SZ);
}

static bool enter(bool forwards, struct error *error)
{
    if (seccomp_api_get() < API_LEVEL_NEEDED) {
        log_line(
            "warning: this kernel has no seccomp filters, so the network process is not limited "
            "in its system calls");
        return true;
    }
    tzset(); /* or else the first look at a certificate's dates would read a file */
    struct filter filter = {seccomp_init(SCMP_ACT_KILL_PROCESS), 0};
    if (!filter.context)
        return fail(error, "out of memory");
    filter.result = seccomp_attr_set(filter.context, SCMP_FLTATR_CTL_TSYNC, 1)
                        ?: seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS)
                        ?: seccomp_attr_set(filter.context, SCMP_FLTATR_API_SYSRAWRC, 1);
    add_rules(&filter);
    if (forwards)
        add_forwarding_rules(&filter);
    errno = -(filter.result ?: seccomp_load(filter.context));
    bool done = errno == 0 || fail(error, "cannot limit the network process's system calls: %m");
    seccomp_release(filter.context);
    return done;
}

bool sandbox_enter(struct error *error)
{
    return enter(false, error);
}

bool sandbox_enter_for_forwarding(struct error *error)
{
    return enter(true, error);
}
