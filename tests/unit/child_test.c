/* Children, and what an event loop does while it waits for one. */
#include "suite.h"

#include "dtlsvpn/host/process/child.h"
#include "dtlsvpn/host/process/nested_loop.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static struct error error;
static struct child child;
static unsigned ends_seen;

static void count_end(void *context)
{
    (void)context;
    ends_seen++;
}

static int hang(void *context, void *result)
{
    (void)context, (void)result;
    return pause();
}

static int read_byte(void *context, void *byte)
{
    (void)context;
    bool alone = fcntl(CHILD_FIRST_FD + 1, F_GETFD) < 0;
    return alone && read(CHILD_FIRST_FD, byte, 1) == 1 ? 7 : 1;
}

/* Returns the descriptor that it waits for. */
static int start_reader(struct ev_loop *loop)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    struct child_job job = {"reader",         read_byte,        count_end,
                            .result_size = 1, .fds = {ends[0]}, .fd_count = 1};
    ck_assert(child_start(&child, loop, &job, &error));
    return ends[1];
}

START_TEST(a_child_has_only_its_descriptors_and_leaves_a_status_and_a_result)
{
    struct ev_loop *loop = ev_loop_new(0);
    signal(SIGCHLD, SIG_IGN);
    int fd = start_reader(loop);
    ck_assert(!child_wait(&child, MILLISECOND));
    ck_assert_int_eq(write(fd, "x", 1), 1);
    ev_run(loop, 0);
    ck_assert_uint_eq(ends_seen, 1);
    ck_assert_int_eq(WEXITSTATUS(child.status), 7);
    ck_assert_int_eq(*(char *)child.result, 'x');
    child_release(&child);
    ev_loop_destroy(loop);
}
END_TEST

START_TEST(a_child_that_hangs_is_killed_with_a_loop_or_without)
{
    struct ev_loop *loop = ev_loop_new(0);
    struct child_job job = {"hang", hang, count_end, .timeout = 10 * MILLISECOND};
    ck_assert(child_start(&child, _i ? loop : NULL, &job, &error));
    ev_run(loop, 0);
    while (!child_wait(&child, NEVER))
        continue;
    ck_assert(child.timed_out && WTERMSIG(child.status) == SIGKILL);
    ck_assert_int_eq(ends_seen, _i);
    ev_loop_destroy(loop);
}
END_TEST

START_TEST(a_child_that_outstays_its_time_is_killed_though_it_leads_no_group)
{
    struct child_job job = {"hang", hang, .timeout = MILLISECOND, .shares_signals = true};
    ck_assert(child_start(&child, NULL, &job, &error));
    ck_assert_int_eq(getpgid(child.pid), getpgrp());
    child_wait(&child, NEVER);
    int status = child.status;
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}
END_TEST

static ev_timer ordinary, nested;
static int reader_fd;
static unsigned ordinary_calls;

static void on_ordinary(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)timer, (void)events;
    ck_assert_int_eq(child.pid, 0);
    ordinary_calls++;
}

static void on_nested(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)timer, (void)events;
    ck_assert(nested_loop_is_running());
    ck_assert_int_eq(write(reader_fd, "x", 1), 1);
}

static void wait_for_reader(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)timer, (void)events;
    ev_timer_start(loop, &ordinary);
    ev_timer_start(loop, &nested);
    reader_fd = start_reader(NULL);
    ck_assert(child_wait(&child, NEVER));
    child_release(&child);
}

START_TEST(a_wait_runs_the_nested_loops_watchers_and_keeps_other_events_for_later)
{
    struct ev_loop *loop = ev_loop_new(0);
    ev_timer waiter;
    ev_timer_init(&waiter, wait_for_reader, 0, 0);
    ev_timer_init(&ordinary, on_ordinary, 0, 0);
    ev_timer_init(&nested, on_nested, 0.01, 0);
    ev_timer_start(loop, &waiter);
    nested_loop_add(&nested);
    nested_loop_set(loop);
    ev_run(loop, 0);
    ck_assert_uint_eq(ordinary_calls, 1);
    ev_loop_destroy(loop);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_child_has_only_its_descriptors_and_leaves_a_status_and_a_result);
    tcase_add_loop_test(tests, a_child_that_hangs_is_killed_with_a_loop_or_without, 0, 2);
    tcase_add_test(tests, a_child_that_outstays_its_time_is_killed_though_it_leads_no_group);
    tcase_add_test(tests, a_wait_runs_the_nested_loops_watchers_and_keeps_other_events_for_later);
}
