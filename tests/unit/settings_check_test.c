/* What is left of the settings that a hostile server, or a worker that was taken over, hands in.
 */
#include "captured_log.h"
#include "literals.h"

#include "daemon/supervisor/settings_check.h"

enum { ACCEPT_ALL = ACCEPT_ROUTES | ACCEPT_DNS | ACCEPT_SUBNETS };

static struct settings settings;
static struct captured_log captured;

/* On a host at 192.168.1.2/24. Returns the number of lines logged. */
static size_t check(unsigned accepted, bool full_tunnel)
{
    struct ip_address reserved[] = {prefix_from("203.0.113.1").ip, prefix_from("192.168.1.1").ip};
    struct local_networks lan = {.networks = {{prefix_from("192.168.1.0/24"), 2}},
                                 .network_count = 1};
    capture_start(&captured);
    settings_check_apply(&settings, &(struct settings_check){accepted, full_tunnel, reserved,
                                                             COUNT_OF(reserved), &lan});
    return capture_stop(&captured);
}

static const char *const bad_addresses[] = {
    "127.0.0.2/8", "0.0.0.0/32",     "::1/128",        "224.0.0.1/4",       "ff02::1/16",
    "10.77.0.2/0", "203.0.113.1/32", "192.168.1.1/24", "255.255.255.255/32"};

START_TEST(an_address_that_would_break_the_host_is_left_out)
{
    settings = (struct settings){
        .addresses = {prefix_from(bad_addresses[_i]), prefix_from("10.77.0.2/16")},
        .address_count = 2};
    ck_assert_uint_eq(check(ACCEPT_ALL, false), 1);
    ck_assert_uint_eq(settings.address_count, 1);
    expect_text(prefix_text(&settings.addresses[0]), "10.77.0.2/16");
}
END_TEST

START_TEST(default_and_loopback_networks_are_left_out_with_one_line_for_each_kind)
{
    const char *networks[] = {"0.0.0.0/0", "::/0", "10.2.0.0/24", "127.0.0.53/32"};
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        settings.routes[settings.route_count++] = prefix_from(networks[i]);
        settings.subnets[settings.subnet_count++] = prefix_from(networks[i]);
        settings.dns[settings.dns_count++] = prefix_from(networks[i]);
    }
    ck_assert_uint_eq(check(ACCEPT_ALL, false), 3);
    ck_assert(settings.route_count == 1 && settings.subnet_count == 1 && settings.dns_count == 0);
    expect_text(prefix_text(&settings.routes[0]), "10.2.0.0/24");
}
END_TEST

static const struct {
    const char *pushed;
    const char *without_routes;
} addresses[] = {
    {"10.77.0.2/16", "10.77.0.2/16"},         {"fd77::2/64", "fd77::2/64"},
    {"10.77.0.2/1", "10.77.0.2/32"},          {"198.51.100.2/24", "198.51.100.2/32"},
    {"192.168.1.200/25", "192.168.1.200/32"}, {"2001:db8::2/3", "2001:db8::2/128"},
    {"192.168.7.2/16", "192.168.7.2/32"},
};

START_TEST(an_address_brings_no_route_that_the_profile_refuses)
{
    settings =
        (struct settings){.addresses = {prefix_from(addresses[_i].pushed)}, .address_count = 1};
    ck_assert_uint_eq(check(ACCEPT_ROUTES, false), 0);
    ck_assert_uint_eq(check(0, true), 0);
    expect_text(prefix_text(&settings.addresses[0]), addresses[_i].pushed);
    check(ACCEPT_DNS | ACCEPT_SUBNETS, false);
    expect_text(prefix_text(&settings.addresses[0]), addresses[_i].without_routes);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_address_that_would_break_the_host_is_left_out, 0,
                        COUNT_OF(bad_addresses));
    tcase_add_test(tests, default_and_loopback_networks_are_left_out_with_one_line_for_each_kind);
    tcase_add_loop_test(tests, an_address_brings_no_route_that_the_profile_refuses, 0,
                        COUNT_OF(addresses));
}
