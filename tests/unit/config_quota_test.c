/* The setting `quota`, right and wrong. */
#include "config_files.h"

#include "dtlsvpn/config/ini.h"

#define PROFILE "format = 1\nrole = client\nendpoint = vpn.example.org\nserver-key = " PIN "\n"

static void write_profile(const char *lines)
{
    write_file("a.conf", PROFILE "%s\n%s", lines, new_pem().text);
}

static const struct spelling {
    const char *line, *link;
    uint64_t bytes;
    enum quota_period period;
} spellings[] = {
    {"quota = wwan0 20GB/month", "wwan0", 20000000000, QUOTA_MONTH},
    {"quota = wwan0\t 20 GB / Month  # the SIM", "wwan0", 20000000000, QUOTA_MONTH},
    {"Quota = \"Sat0 1.5gb/DAY\"", "Sat0", 1500000000, QUOTA_DAY},
    {"quota = usb0 500MB", "usb0", 500000000, QUOTA_TOTAL},
    {"quota = usb0 500m", "usb0", 500000000, QUOTA_TOTAL},
    {"quota = ww* 2GiB", "ww*", 2147483648, QUOTA_TOTAL},
    {"quota = wwan[[:digit:]] .5 kib", "wwan[[:digit:]]", 512, QUOTA_TOTAL},
    {"quota = eth0.7 4.35 TB", "eth0.7", 4350000000000, QUOTA_TOTAL},
    {"quota = fifteen-letters 1234B", "fifteen-letters", 1234, QUOTA_TOTAL},
};

START_TEST(a_quota_is_read_as_people_write_it)
{
    write_profile(spellings[_i].line);
    struct config *config = load_with("a.conf", NULL, 0);
    ck_assert_uint_eq(config->quota_count, 1);
    ck_assert_str_eq(config->quotas[0].link, spellings[_i].link);
    ck_assert_uint_eq(config->quotas[0].limit_bytes, spellings[_i].bytes);
    ck_assert_int_eq(config->quotas[0].period, spellings[_i].period);
    config_free(config);
}
END_TEST

static const struct mistake {
    const char *line, *cause;
} mistakes[] = {
    {"quota = 20GB/month", "a link and a size"},
    {"quota = wwan0", "a link and a size"},
    {"quota = \"\"", "needs a value"},
    {"quota = 20GB wwan0", "a number with a unit"},
    {"quota = wwan0 20", "a number with a unit"},
    {"quota = wwan0 GB", "a number with a unit"},
    {"quota = wwan0 20Gbit", "a number with a unit"},
    {"quota = wwan0 -1GB", "a number with a unit"},
    {"quota = wwan0 1e3GB", "a number with a unit"},
    {"quota = wwan0 1.2.3GB", "a number with a unit"},
    {"quota = wwan0 20GB month", "a number with a unit"},
    {"quota = wwan0 1,5GB", "1.5GB"},
    {"quota = wwan0 1GB, wwan1 2GB", "a line of its own"},
    {"quota = wwan0 0GB", "above 0"},
    {"quota = wwan0 99999999999999999999GB", "at most 1000TB"},
    {"quota = wwan0 20GB/week", "/day or /month"},
    {"quota = wwan0 20GB/", "/day or /month"},
    {"quota = /dev/wwan0 20GB", "name or a pattern"},
    {"quota = \u201cwwan0\u201d 20GB", "name or a pattern"},
    {"quota = wwan0: 20GB", "neither an interface's name nor a pattern"},
    {"quota = wwan[0 20GB", "neither an interface's name nor a pattern"},
    {"quota = sixteen-letters0 20GB", "at most 15"},
    {"quota = [a][b][c][d][e][f][g][h][i][j][k] 20GB", "at most 31"},
};

START_TEST(a_wrong_quota_is_refused_with_its_cause)
{
    write_profile(mistakes[_i].line);
    assert_refused("a.conf:5: ", mistakes[_i].cause);
}
END_TEST

#define DAILY_AND_MONTHLY "quota = wwan0 1GB/day\nquota = wwan0 20 GB/month\n"

START_TEST(a_link_has_one_quota_for_each_period)
{
    write_profile(DAILY_AND_MONTHLY "quota = wwan0 30GB/month");
    assert_refused("a.conf:7: ", "the monthly quota of wwan0 is set twice");
}
END_TEST

START_TEST(there_are_at_most_sixteen)
{
    char lines[1024] = "";
    for (size_t i = 0, size = 0; i <= QUOTAS_MAX; i++)
        size += (size_t)snprintf(lines + size, sizeof lines - size, "quota = wwan%zu 1GB\n", i);
    write_profile(lines);
    assert_refused("a.conf:21: ", "the limit is 16");
}
END_TEST

START_TEST(an_override_replaces_or_removes_them_all)
{
    write_profile(DAILY_AND_MONTHLY);
    struct config *config = load_with("a.conf", (const char *[]){"quota=usb0 1 MB"}, 1);
    ck_assert(config->quota_count == 1 && config->quotas[0].limit_bytes == 1000000);
    config_free(config);
    config = load_with("a.conf", (const char *[]){"quota="}, 1);
    ck_assert_uint_eq(config->quota_count, 0);
    config_free(config);
}
END_TEST

START_TEST(quotas_survive_the_rewriting_of_a_profile)
{
    write_profile(DAILY_AND_MONTHLY);
    struct config *config = load_with("a.conf", NULL, 0);
    struct ini ini = {0};
    struct error error;
    ck_assert(ini_add(&ini, "format", "1", &error) && ini_add(&ini, "role", "client", &error) &&
              ini_add(&ini, "endpoint", "a", &error) && ini_add(&ini, "server-key", PIN, &error) &&
              ini_add(&ini, "quota", "wwan0 1GB/day", &error) &&
              ini_add(&ini, "quota", "wwan0 20 GB/month", &error));
    FILE *out = fopen("b.conf", "w");
    ini_write(&ini, INI_PROFILE, config, out);
    fputs(new_pem().text, out);
    fclose(out);

    struct config *again = load_with("b.conf", NULL, 0);
    ck_assert_uint_eq(again->quota_count, 2);
    for (size_t i = 0; i < 2; i++)
        ck_assert(quota_is_same(&again->quotas[i], &config->quotas[i]) &&
                  again->quotas[i].limit_bytes == config->quotas[i].limit_bytes);
    ini_free(&ini);
    config_free(config);
    config_free(again);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, a_quota_is_read_as_people_write_it, 0, COUNT_OF(spellings));
    tcase_add_loop_test(tests, a_wrong_quota_is_refused_with_its_cause, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, a_link_has_one_quota_for_each_period);
    tcase_add_test(tests, there_are_at_most_sixteen);
    tcase_add_test(tests, an_override_replaces_or_removes_them_all);
    tcase_add_test(tests, quotas_survive_the_rewriting_of_a_profile);
}
