/* What a process may still do in the sandbox. Each attempt is made by a child's second thread,
 * which began before the first had entered it. */
#include "suite.h"

#include "dtlsvpn/host/process/privilege.h"
#include "dtlsvpn/host/process/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef bool attempt(void);

static int ends[2];
static pthread_barrier_t entered;

static void *make_attempt(void *function)
{
    pthread_barrier_wait(&entered);
    syscall(SYS_exit_group, (*(attempt **)function)() ? EXIT_SUCCESS : EXIT_FAILURE);
    return NULL;
}

/* Returns the child's wait status. */
static int in_sandbox(attempt *function)
{
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends), 0);
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        pthread_t thread;
        pthread_barrier_init(&entered, NULL, 2);
        if (privilege_drop(&error) && prctl(PR_GET_DUMPABLE) == 0 &&
            pthread_create(&thread, NULL, make_attempt, &function) == 0 && sandbox_enter(&error)) {
            pthread_barrier_wait(&entered);
            pthread_join(thread, NULL);
        }
        _exit(EXIT_FAILURE);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return status;
}

static bool use_descriptors(void)
{
    char byte;
    struct stat status;
    return send(ends[0], "x", 1, 0) == 1 && recv(ends[1], &byte, 1, 0) == 1 &&
           fstat(ends[0], &status) == 0 && close(ends[0]) == 0;
}

static bool use_stream(void)
{
    FILE *stream = fdopen(ends[0], "w");
    return stream && fputs("x", stream) >= 0 && fclose(stream) == 0;
}

static bool make_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM, 0) >= 0;
}

static bool run_program(void)
{
    return execl("/bin/true", "true", NULL) == 0;
}

static bool signal_another(void)
{
    return syscall(SYS_tgkill, getpid() + 1, getpid() + 1, 0) == 0;
}

static bool remove_file(void)
{
    return unlink("") == 0;
}

/* A sanitizer needs these for itself. */
#ifndef __SANITIZE_ADDRESS__
static bool make_process(void)
{
    return fork() >= 0;
}

static bool map_code(void)
{
    return mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool use_terminal(void)
{
    return ioctl(ends[0], TIOCSTI, "x") == 0;
}

static bool is_refused_files(void)
{
    struct stat status;
    return open("/dev/null", O_RDONLY) < 0 && errno == EACCES && stat("/", &status) < 0;
}

START_TEST(files_cannot_be_opened)
{
    ck_assert_int_eq(in_sandbox(is_refused_files), 0);
}
END_TEST
#endif

static attempt *const forbidden[] = {
    make_socket,  run_program, signal_another, remove_file,
#ifndef __SANITIZE_ADDRESS__
    make_process, map_code,    use_terminal,
#endif
};

START_TEST(open_descriptors_still_work)
{
    ck_assert_int_eq(in_sandbox(use_descriptors), 0);
    ck_assert_int_eq(in_sandbox(use_stream), 0);
}
END_TEST

START_TEST(abort_is_not_taken_for_a_forbidden_call)
{
    struct error error;
    ck_assert(privilege_drop(&error));
    if (sandbox_enter(&error))
        abort();
}
END_TEST

START_TEST(forbidden_call_ends_the_whole_process)
{
    int status = in_sandbox(forbidden[_i]);
    ck_assert(WIFSIGNALED(status));
    ck_assert_int_eq(WTERMSIG(status), SIGSYS);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, open_descriptors_still_work);
    tcase_add_test_raise_signal(tests, abort_is_not_taken_for_a_forbidden_call, SIGABRT);
    tcase_add_loop_test(tests, forbidden_call_ends_the_whole_process, 0, COUNT_OF(forbidden));
#ifndef __SANITIZE_ADDRESS__
    tcase_add_test(tests, files_cannot_be_opened);
#endif
}
