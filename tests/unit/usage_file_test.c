/* The file that keeps a quota's usage. */
#include "config_files.h"

#include "daemon/supervisor/usage_file.h"

#define AFTER_FORMAT(bytes)                                                                        \
    ", \"time\": 1800000000, \"used_bytes\": " bytes ", \"incomplete\": true, "                    \
    "\"previous_start\": 1796083200, \"previous_bytes\": 7}\n"

/* As it was first released. */
#define FORMAT_1 "{\"format\": 1" AFTER_FORMAT("5000000000")

static struct usage usage;
static struct error error;

static void set_up(void)
{
    scratch_enter();
    setenv("STATE_DIRECTORY", "state", 1);
}

static void expect_content(const char *path, const char *expected)
{
    char text[256] = "";
    FILE *file = fopen(path, "r");
    ck_assert(file && fgets(text, sizeof text, file));
    fclose(file);
    ck_assert_str_eq(text, expected);
}

START_TEST(format_1_is_read_and_written)
{
    ck_assert_int_eq(usage_file_read("state/new", &usage, &error), USAGE_FILE_ABSENT);
    write_file("old", FORMAT_1);
    ck_assert_int_eq(usage_file_read("old", &usage, &error), USAGE_FILE_READ);
    ck_assert(usage.time == 1800000000 && usage.bytes == 5000000000 && usage.incomplete &&
              usage.previous_start == 1796083200 && usage.previous_bytes == 7);
    ck_assert(usage_file_write("state/new", &usage, false, &error));
    expect_content("state/new", FORMAT_1);
}
END_TEST

START_TEST(a_name_tells_quotas_apart_and_holds_no_pattern)
{
    ck_assert_str_eq(usage_file_path("van", &(struct quota){"wwan0", QUOTA_MONTH, 1}).text,
                     "state/van.wwan0.month.usage");
    ck_assert_str_eq(usage_file_path("van", &(struct quota){"ww*", QUOTA_TOTAL, 1}).text,
                     "state/van.ww%2A.total.usage");
}
END_TEST

static const struct damage {
    const char *text, *cause;
} damages[] = {
    {"", "empty"},
    {"{\"format\": 1, \"time\": 1800000000, \"used_bytes\": 50", "not valid JSON"},
    {FORMAT_1 "x", "not valid JSON"},
    {"{\"format\": 1, \"time\": 1800000000}", "used_bytes"},
    {"[]", "object"},
    {"{\"format\": 2" AFTER_FORMAT("5"), "format 2"},
    {"{\"format\": 1" AFTER_FORMAT("-5"), "out of range"},
    {"{\"format\": 1" AFTER_FORMAT("\"5\""), "integer"},
};

START_TEST(damage_is_told_from_zero)
{
    write_file("bad", "%s", damages[_i].text);
    ck_assert_int_eq(usage_file_read("bad", &usage, &error), USAGE_FILE_DAMAGED);
    assert_mentions(error.message, damages[_i].cause);
}
END_TEST

START_TEST(what_is_not_a_file_is_damage_and_is_kept_too)
{
    ck_assert(_i == 0 ? mkdir("bad", 0700) == 0 : mkfifo("bad", 0600) == 0);
    ck_assert_int_eq(usage_file_read("bad", &usage, &error), USAGE_FILE_DAMAGED);
    ck_assert(usage_file_write("bad", &usage, true, &error));
    ck_assert_int_eq(usage_file_read("bad", &usage, &error), USAGE_FILE_READ);
    ck_assert_int_eq(access("bad.damaged", F_OK), 0);
}
END_TEST

START_TEST(a_write_that_fails_leaves_the_old_file)
{
    write_file("old", FORMAT_1);
    ck_assert_int_eq(mkdir("old.new", 0700), 0);
    ck_assert(!usage_file_write("old", &usage, false, &error));
    assert_mentions(error.message, "cannot write old: Is a directory");
    expect_content("old", FORMAT_1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, scratch_leave);
    tcase_add_test(tests, format_1_is_read_and_written);
    tcase_add_test(tests, a_name_tells_quotas_apart_and_holds_no_pattern);
    tcase_add_loop_test(tests, damage_is_told_from_zero, 0, COUNT_OF(damages));
    tcase_add_loop_test(tests, what_is_not_a_file_is_damage_and_is_kept_too, 0, 2);
    tcase_add_test(tests, a_write_that_fails_leaves_the_old_file);
}
