/* `allow`, `rate` and `expires` as people type them, and following the clients' files one by one.
 */
#include "config_files.h"

#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/parse.h"

#define KEY "public-key = " PIN "\n"

static struct config *config;

static void write_client(const char *lines)
{
    write_file("clients/c.conf", "format = 1\naddress = 10.77.0.2\n%s\n", lines);
}

static void set_up(void)
{
    scratch_enter();
    write_file("a.conf", "format = 1\nrole = server\nnetwork = 10.77.0.0/16\n%s", new_pem().text);
    ck_assert_int_eq(mkdir("clients", 0700), 0);
}

static void tear_down(void)
{
    config_free(config);
    config = NULL;
    scratch_leave();
}

static const struct config_access *load(const char *key, const char *value)
{
    char lines[256];
    snprintf(lines, sizeof lines, KEY "%s = %s", key, value);
    write_client(lines);
    config_free(config);
    config = load_with("a.conf", NULL, 0);
    return &config->clients[0].access;
}

static const char *const rules[][2] = {
    {"192.168.1.0/24", "192.168.1.0/24"},
    {"192.168.1.5:22", "192.168.1.5/32:22"},
    {"10.0.0.0/8/UDP", "10.0.0.0/8/udp"},
    {"0.0.0.0/0:8000-8099/tcp", "0.0.0.0/0:8000-8099/tcp"},
    {"fd00::5:22", "fd00::5:22/128"},
    {"fd00::5/tcp", "fd00::5/128/tcp"},
    {"[fd00::5]:22/tcp", "fd00::5/128:22/tcp"},
    {"[fd00::]/64:1-65535", "fd00::/64:1-65535"},
    {"[fd00::/64]:53", "fd00::/64:53"},
};

START_TEST(a_rule_reads_as_it_is_meant_and_again_as_it_is_shown)
{
    for (size_t form = 0; form < 2; form++) {
        const struct allowance *allow = &load("allow", rules[_i][form])->allow;
        ck_assert(allow->restricted && !allow->routes && !allow->internet &&
                  allow->rule_count == 1);
        struct rule_text shown = acl_rule_text(allow->rules);
        ck_assert_str_eq(shown.text, rules[_i][1]);
    }
}
END_TEST

START_TEST(only_any_or_no_line_leaves_a_client_unrestricted)
{
    ck_assert(!load("route", "10.1.0.0/16")->allow.restricted);
    ck_assert(!load("allow", "ANY, routes")->allow.restricted);
    const struct allowance *allow = &load("allow", "none")->allow;
    ck_assert(allow->restricted && !allow->routes && !allow->internet && allow->rule_count == 0);
    allow = &load("allow", "Routes\nallow = internet")->allow;
    ck_assert(allow->restricted && allow->routes && allow->internet);
}
END_TEST

static const char *const dates[][2] = {
    {"2030-12-31", "2030-12-31T00:00:00Z"},
    {"\"2028-2-29 17:05\"", "2028-02-29T17:05:00Z"},
    {"2030-12-31T17:05:09Z", "2030-12-31T17:05:09Z"},
    {"2030-12-31 17:05 UTC", "2030-12-31T17:05:00Z"},
    {"2031-01-01T00:30+01:00", "2030-12-31T23:30:00Z"},
    {"2030-12-31 17:05:09 -0500", "2030-12-31T22:05:09Z"},
    {"2030-12-31T17:05+05", "2030-12-31T12:05:00Z"},
    {"2030-12-31T17:05-03:30", "2030-12-31T20:35:00Z"},
};

START_TEST(a_date_is_in_utc_unless_it_names_its_zone)
{
    setenv("TZ", "EST5", 1);
    tzset();
    struct date_text shown = date_text(load("expires", dates[_i][0])->expires);
    ck_assert_str_eq(shown.text, dates[_i][1]);
}
END_TEST

static const char *const mistakes[][2] = {
    {"allow =", "needs a value"},
    {"allow = \"\" # routes", "needs a value"},
    {"allow = rotues", "must be routes, internet"},
    {"allow = 10.0.0.1/8", "the network is 10.0.0.0/8"},
    {"allow = 10.0.0.1:0", "ports go from 1"},
    {"allow = 10.0.0.1:90-80", "from low to high"},
    {"allow = 10.0.0.1:", "ports go from 1"},
    {"allow = 10.0.0.1/icmp", "must be routes, internet"},
    {"allow = 10.0.0.1:22 tcp", "must be routes, internet"},
    {"allow = [fd00::1", "must be routes, internet"},
    {"expires = 01/02/2030", "the year first"},
    {"expires = 01-02-30", "the year first"},
    {"expires = 2030-02-30", "no such day"},
    {"expires = 2030-12-31 5pm", "the year first"},
    {"expires = 2030-12-31T17:05+1", "the year first"},
    {"expires = 2030-12-31T17:05+01:60", "the year first"},
};

START_TEST(a_mistake_is_named)
{
    char lines[256];
    snprintf(lines, sizeof lines, "%s\n" KEY, mistakes[_i][0]);
    write_client(lines);
    assert_refused("clients/c.conf:3: ", mistakes[_i][1]);
}
END_TEST

static const struct {
    const char *lines;
    bool stays;
} edits[] = {
    {KEY "allow = rotues", true},
    {"not a setting\n" KEY, true},
    {"public-key = " HEX_60 "0000", false},
    {"public-key = " HEX_60 "0000\nallow = rotues", false},
    {"# " KEY, false},
    {"", false},
};

START_TEST(a_client_stays_only_while_its_file_holds_its_key)
{
    load("allow", "routes");
    write_client(edits[_i].lines);
    clients_refresh(config);
    ck_assert_uint_eq(config->client_count, edits[_i].stays);
    ck_assert(!edits[_i].stays || config->clients[0].access.allow.routes);
}
END_TEST

static const struct {
    const char *text;
    uint64_t bytes_per_second;
} rates[] = {{"20Mbit", 2500000}, {"20 mbit/s", 2500000}, {"1.5GBIT", 187500000},
             {"100kbit", 12500},  {"Unlimited", 0},       {".5Mbit  # a pump", 62500}};

START_TEST(a_rate_is_read_as_people_write_it_and_as_it_is_printed)
{
    ck_assert_uint_eq(load("rate", rates[_i].text)->rate, rates[_i].bytes_per_second);
    ck_assert_uint_eq(load("rate", rate_text(rates[_i].bytes_per_second).text)->rate,
                      rates[_i].bytes_per_second);
}
END_TEST

static const char *const wrong_rates[][2] = {{"20", "kbit, Mbit or Gbit"},
                                             {"20MB", "kbit, Mbit or Gbit"},
                                             {"20mbps", "kbit, Mbit or Gbit"},
                                             {"-1Mbit", "kbit, Mbit or Gbit"},
                                             {"1e3Mbit", "kbit, Mbit or Gbit"},
                                             {"1,5Mbit", "kbit, Mbit or Gbit"},
                                             {"infMbit", "kbit, Mbit or Gbit"},
                                             {"0Mbit", "from 100kbit"},
                                             {"1001Gbit", "from 100kbit to 1000Gbit"}};

START_TEST(a_rate_that_could_mean_something_else_is_refused)
{
    char lines[256];
    snprintf(lines, sizeof lines, KEY "rate = %s", wrong_rates[_i][0]);
    write_client(lines);
    assert_refused("clients/c.conf:4:", wrong_rates[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_rule_reads_as_it_is_meant_and_again_as_it_is_shown, 0,
                        COUNT_OF(rules));
    tcase_add_test(tests, only_any_or_no_line_leaves_a_client_unrestricted);
    tcase_add_loop_test(tests, a_date_is_in_utc_unless_it_names_its_zone, 0, COUNT_OF(dates));
    tcase_add_loop_test(tests, a_mistake_is_named, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, a_client_stays_only_while_its_file_holds_its_key, 0,
                        COUNT_OF(edits));
    tcase_add_loop_test(tests, a_rate_is_read_as_people_write_it_and_as_it_is_printed, 0,
                        COUNT_OF(rates));
    tcase_add_loop_test(tests, a_rate_that_could_mean_something_else_is_refused, 0,
                        COUNT_OF(wrong_rates));
}
