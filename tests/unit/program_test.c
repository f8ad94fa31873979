/* Running the host's programs. */
#include "suite.h"

#include "dtlsvpn/host/process/program.h"

#include <string.h>
#include <unistd.h>

static struct error error;

static bool run_script(const char *script, const char *input)
{
    return program_run((const char *[]){"sh", "-c", script, NULL}, input, &error);
}

START_TEST(a_program_gets_its_input_and_none_of_our_descriptors)
{
    ck_assert_int_eq(dup2(STDIN_FILENO, 9), 9);
    ck_assert(
        run_script("read -r line; [ \"$line\" = '$(text)' ] && [ ! -e /dev/fd/9 ]", "$(text)\n"));
}
END_TEST

START_TEST(a_failure_comes_with_the_first_line_that_was_said)
{
    ck_assert(!run_script("echo why >&2; echo more; exit 3", ""));
    ck_assert_str_eq(error.message, "sh failed: why");
    ck_assert(!run_script("kill -KILL $$", ""));
    ck_assert_str_eq(error.message, "sh failed: it does not say why");
    ck_assert(!program_exists("no-such-program"));
    ck_assert(!program_run((const char *[]){"no-such-program", NULL}, "", &error));
    ck_assert_str_eq(error.message, "cannot run no-such-program: No such file or directory");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_program_gets_its_input_and_none_of_our_descriptors);
    tcase_add_test(tests, a_failure_comes_with_the_first_line_that_was_said);
}
