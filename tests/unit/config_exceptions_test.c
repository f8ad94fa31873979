/* The settings `bypass`, `inbound` and a profile's `route`, right and wrong. */
#include "config_files.h"

#include "dtlsvpn/config/lenient_read.h"

#include <netinet/in.h>

#define PROFILE "format = 1\nrole = client\nendpoint = vpn.example.org\nserver-key = " PIN "\n"

static void write_profile(const char *lines)
{
    write_file("a.conf", PROFILE "%s\n%s", lines, new_pem().text);
}

static const char *const spellings[] = {
    "bypass = 192.0.2.7, fd00::/8, tailscale*, eth0.7\ninbound = 22/tcp, 53, 60000-61000/udp",
    "Bypass = \"192.0.2.7\" tailscale*  # overlay\nbypass=fd00::/8,eth0.7\n"
    "inbound = 22/TCP\ninbound = '53'\t60000-61000/udp ; mosh",
};

static void expect_exceptions(const struct exceptions *exceptions)
{
    ck_assert_uint_eq(exceptions->network_count, 2);
    ck_assert_str_eq(prefix_text(&exceptions->networks[0]).text, "192.0.2.7/32");
    ck_assert_str_eq(prefix_text(&exceptions->networks[1]).text, "fd00::/8");
    ck_assert(exceptions_name_link(exceptions, "tailscale0"));
    ck_assert(exceptions_name_link(exceptions, "eth0.7"));
    ck_assert(!exceptions_name_link(exceptions, "eth0"));
    ck_assert_uint_eq(exceptions->inbound_count, 3);
    ck_assert(exceptions_admit_port(exceptions, IPPROTO_TCP, 22));
    ck_assert(!exceptions_admit_port(exceptions, IPPROTO_UDP, 22));
    ck_assert(exceptions_admit_port(exceptions, IPPROTO_UDP, 53));
    ck_assert(exceptions_admit_port(exceptions, IPPROTO_UDP, 61000));
    ck_assert(!exceptions_admit_port(exceptions, IPPROTO_UDP, 61001));
}

START_TEST(exceptions_are_read_as_people_write_them_and_the_same_at_boot)
{
    write_profile(spellings[_i]);
    struct config *config = load_with("a.conf", NULL, 0);
    expect_exceptions(&config->exceptions);
    config_free(config);
    struct lenient_settings early = lenient_read("a.conf", NULL, 0);
    expect_exceptions(&early.exceptions);
}
END_TEST

START_TEST(an_override_replaces_the_list_at_boot_too)
{
    write_profile(spellings[0]);
    struct lenient_settings early =
        lenient_read("a.conf", (const char *[]){"inbound=80", "inbound=443", "bypass="}, 3);
    ck_assert_uint_eq(early.exceptions.network_count + early.exceptions.link_count, 0);
    ck_assert_uint_eq(early.exceptions.inbound_count, 2);
    ck_assert(!exceptions_admit_port(&early.exceptions, IPPROTO_TCP, 22));
}
END_TEST

static const struct mistake {
    const char *line, *cause;
} mistakes[] = {
    {"bypass = 192.168.1.5/24", "the network is 192.168.1.0/24"},
    {"bypass = 0.0.0.0/0", "nothing to the tunnel"},
    {"bypass = 192.168.1", "a network, an address or a link"},
    {"bypass = 192.168.1.*", "a network, an address or a link"},
    {"bypass = 192.168.1.0/33", "a network, an address or a link"},
    {"bypass = fd00:::1", "a network, an address or a link"},
    {"bypass = bank.example.org", "a host name will not do"},
    {"bypass = \u201ctailscale0\u201d", "a network, an address or a link"},
    {"inbound = ssh", "as in 22/tcp"},
    {"inbound = 0", "from 1 to 65535"},
    {"inbound = 65536", "from 1 to 65535"},
    {"inbound = 90-80", "PORT[-PORT]"},
    {"inbound = 22/sctp", "[/tcp|/udp]"},
    {"inbound = 000000000000000022", "as in 22/tcp"},
    {"route = ::/0", "full-tunnel = on"},
    {"route = 10.2.0.1/16", "the network is 10.2.0.0/16"},
    {"route = office", "must be a network"},
};

START_TEST(a_wrong_one_is_refused_with_its_cause)
{
    write_profile(mistakes[_i].line);
    assert_refused("a.conf:5: ", mistakes[_i].cause);
}
END_TEST

static const struct limit {
    const char *before, *after;
    unsigned most;
} limits[] = {
    {"bypass = fd00::", "", BYPASS_NETWORKS_MAX},
    {"bypass = eth", "", LINK_PATTERNS_MAX},
    {"inbound = ", "/tcp", INBOUND_PORTS_MAX},
    {"route = fd00:", "::/32", PROFILE_ROUTES_MAX},
};

START_TEST(each_list_has_its_limit)
{
    const struct limit *limit = &limits[_i];
    char lines[8192] = "", place[32];
    size_t size = 0;
    for (unsigned i = 1; i <= limit->most + 1; i++)
        size += (size_t)snprintf(lines + size, sizeof lines - size, "%s%u%s\n", limit->before, i,
                                 limit->after);
    write_profile(lines);
    snprintf(place, sizeof place, "a.conf:%u: ", limit->most + 5);
    assert_refused(place, "the limit is");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, exceptions_are_read_as_people_write_them_and_the_same_at_boot, 0,
                        COUNT_OF(spellings));
    tcase_add_test(tests, an_override_replaces_the_list_at_boot_too);
    tcase_add_loop_test(tests, a_wrong_one_is_refused_with_its_cause, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, each_list_has_its_limit, 0, COUNT_OF(limits));
}
