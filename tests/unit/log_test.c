/* Log lines and errors. */
#include "captured_log.h"
#include "suite.h"

#include "dtlsvpn/base/log.h"

#include <errno.h>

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

void add_tests(TCase *tests)
{
    tcase_add_test(tests, control_characters_are_escaped_and_other_text_is_not);
    tcase_add_test(tests, an_overlong_message_is_cut_to_one_line);
    tcase_add_test(tests, errno_is_printed_and_kept);
    tcase_add_test(tests, an_error_gains_context_and_keeps_its_exit_status);
}
