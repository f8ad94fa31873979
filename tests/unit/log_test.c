/* Log lines and errors. */
#include "captured_log.h"
#include "suite.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>

static struct captured_log captured;

/* The one line that was logged, without the program's name. */
static const char *logged(void)
{
    ck_assert_uint_eq(capture_stop(&captured), 1);
    size_t name_size = strlen(program_invocation_short_name);
    ck_assert_mem_eq(captured.text, program_invocation_short_name, name_size);
    return captured.text + name_size;
}

START_TEST(control_characters_are_escaped_and_other_text_is_not)
{
    capture_start(&captured);
    log_line("%s", "a\nb\r\033[2J\177 \302\233 \303\251\302\240");
    ck_assert_str_eq(logged(), ": a\\x0ab\\x0d\\x1b[2J\\x7f \\xc2\\x9b \303\251\302\240\n");
}
END_TEST

START_TEST(an_overlong_message_is_cut_to_one_line)
{
    char text[5000] = "";
    memset(text, '\n', sizeof text - 1);
    capture_start(&captured);
    log_line("%s", text);
    const char *line = logged();
    ck_assert_str_eq(line + strlen(line) - 5, "\\x0a\n");
}
END_TEST

START_TEST(errno_is_printed_and_kept)
{
    capture_start(&captured);
    errno = ENOENT;
    log_line("open: %m");
    int after = errno;
    ck_assert_str_eq(logged(), ": open: No such file or directory\n");
    ck_assert_int_eq(after, ENOENT);
}
END_TEST

START_TEST(an_error_gains_context_and_keeps_its_exit_status)
{
    struct error error;
    ck_assert(!fail_usage(&error, "%s is no port", "100%s"));
    error_prefix(&error, "a.conf:%d", 3);
    capture_start(&captured);
    int status = error_report(&error);
    ck_assert_str_eq(logged(), ": a.conf:3: 100%s is no port\n");
    ck_assert_int_eq(status, EXIT_USAGE);
}
END_TEST

enum { PIPE, SOCKET, TERMINAL, OUTLET_KINDS };
enum { FLOOD_LINES = 20000 }; /* far more than any of those holds */

/* Makes standard error one of that kind, and returns the reader's end. */
static int redirect_log(int kind)
{
    int ends[2];
    struct termios raw = {0};
    cfmakeraw(&raw);
    if (kind == TERMINAL)
        ck_assert(openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0);
    else
        ck_assert((kind == PIPE ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0);
    ck_assert(dup2(ends[1], STDERR_FILENO) >= 0);
    close(ends[1]);
    log_never_wait();
    return ends[0];
}

static void flood_log(void)
{
    for (size_t i = 0; i < FLOOD_LINES; i++)
        log_line("one of many lines, all of which say the same");
}

START_TEST(a_stalled_reader_holds_nothing_up_and_learns_what_it_has_missed)
{
    static char text[4 << 20];
    int reader = redirect_log(_i);
    flood_log();
    ck_assert(!(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK));

    size_t logged_count = FLOOD_LINES;
    for (size_t size = 0; !strstr(text, "at last\n"); logged_count++) {
        ssize_t got = read(reader, text + size, sizeof text - 1 - size);
        ck_assert(got > 0);
        size += (size_t)got;
        log_line("at last");
    }
    size_t seen = 0, missed = 0;
    for (char *rest = text, *line; !strstr(line = strsep(&rest, "\n"), "at last");) {
        const char *notice = strstr(line, "no room for ");
        seen += strstr(line, "say the same") != NULL;
        missed += notice ? strtoul(notice + strlen("no room for "), NULL, 10) : 0;
    }
    ck_assert(seen > 0 && missed > 0);
    /* A terminal may cut a line just before its end, and that counts as both. */
    ck_assert(seen + missed >= FLOOD_LINES && seen + missed <= logged_count);
}
END_TEST

START_TEST(a_child_that_closes_its_descriptors_still_logs_without_waiting)
{
    int reader = redirect_log(PIPE);
    pid_t child = fork();
    if (child == 0) {
        close_from(STDERR_FILENO + 1);
        flood_log();
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
    char text[128] = "";
    ck_assert(read(reader, text, sizeof text - 1) > 0);
    expect_within(text, "one of many lines");
}
END_TEST

static void name_as_journal(int fd)
{
    struct stat status;
    ck_assert(fstat(fd, &status) == 0);
    char stream[64];
    snprintf(stream, sizeof stream, "%llu:%llu", (unsigned long long)status.st_dev,
             (unsigned long long)status.st_ino);
    setenv("JOURNAL_STREAM", stream, true);
    log_detect_journal();
}

START_TEST(the_journal_gets_priorities_that_no_text_can_change)
{
    int reader = redirect_log(SOCKET);
    name_as_journal(STDERR_FILENO);
    ck_assert_int_eq(error_report(&(struct error){EXIT_FAILURE, "bad"}), EXIT_FAILURE);
    log_line("warning: %s", "odd");
    log_at(LOG_DEBUG, "detail");
    log_line("%s", "warning: forged");
    log_line("%s", "<0>a\n<1>b\r<2>c");
    char text[256] = "";
    ck_assert(read(reader, text, sizeof text - 1) > 0);
    ck_assert_str_eq(text, "<3>bad\n<4>warning: odd\n<7>detail\n<6>warning: forged\n"
                           "<6><0>a\\x0a<1>b\\x0d<2>c\n");
}
END_TEST

START_TEST(another_stream_than_the_journals_gets_no_priorities)
{
    int reader = redirect_log(SOCKET);
    name_as_journal(reader);
    log_at(LOG_ERR, "bad");
    char text[256] = "", expected[256];
    ck_assert(read(reader, text, sizeof text - 1) > 0);
    snprintf(expected, sizeof expected, "%s: bad\n", program_invocation_short_name);
    ck_assert_str_eq(text, expected);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_journal_gets_priorities_that_no_text_can_change);
    tcase_add_test(tests, another_stream_than_the_journals_gets_no_priorities);
    tcase_add_loop_test(tests, a_stalled_reader_holds_nothing_up_and_learns_what_it_has_missed, 0,
                        OUTLET_KINDS);
    tcase_add_test(tests, a_child_that_closes_its_descriptors_still_logs_without_waiting);
    tcase_add_test(tests, control_characters_are_escaped_and_other_text_is_not);
    tcase_add_test(tests, an_overlong_message_is_cut_to_one_line);
    tcase_add_test(tests, errno_is_printed_and_kept);
    tcase_add_test(tests, an_error_gains_context_and_keeps_its_exit_status);
}
