/* Configuring the tunnel's interface, as `ip` sees it. */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/host/io/tun.h"
#include "dtlsvpn/host/netlink/interface.h"
#include "dtlsvpn/host/netlink/uplinks.h"

#include <stdio.h>

static struct tun tun;
static struct error error;
static struct captured_log captured;

static void set_up(void)
{
    ck_assert(tun_create(&tun, "vpn", true, &error));
}

static size_t parse_list(const char *text, struct prefix *prefixes)
{
    size_t count = 0;
    char word[64];
    for (int size; sscanf(text, "%63s%n", word, &size) == 1; text += size)
        prefixes[count++] = prefix_from(word);
    return count;
}

/* Takes lists with spaces between their items. */
static bool configure(const char *addresses, const char *routes)
{
    struct prefix address_list[8];
    struct prefix route_list[8];
    struct interface_plan plan = {.mtu = 1400,
                                  address_list,
                                  parse_list(addresses, address_list),
                                  route_list,
                                  parse_list(routes, route_list)};
    return interface_configure(tun.index, &plan, &error);
}

static void expect_configured(const char *addresses, const char *routes)
{
    capture_start(&captured);
    bool configured = configure(addresses, routes);
    capture_stop(&captured);
    ck_assert_msg(configured, "%s", error.message);
    ck_assert_str_eq(captured.text, "");
}

START_TEST(the_interface_is_usable_at_once_and_has_no_link_local_address)
{
    write_text("/proc/sys/net/ipv6/conf/vpn/accept_dad", "1");
    expect_configured("192.0.2.2/24 2001:db8::2/64", "198.51.100.9/24 2001:db8:1::/48");
    expect_text(ip_text((struct ip_address[]){open_client("vpn", "2001:db8:1::1", 9).local.ip}),
                "2001:db8::2");
    expect_within(ip("route get 198.51.100.1"), "dev vpn src 192.0.2.2");
    expect_within(ip("route get 192.0.2.1"), "dev vpn src 192.0.2.2");
    expect_within(ip("link show vpn"), "mtu 1400");
    ck_assert(!strstr(ip("address show vpn"), "fe80"));
    ck_assert(!is_readable(tun.fd));
}
END_TEST

START_TEST(a_new_plan_replaces_what_is_ours_and_leaves_the_rest)
{
    expect_configured("192.0.2.2/24 192.0.2.3/24 2001:db8::2/64",
                      "198.51.100.0/24 0.0.0.0/0 2001:db8:1::/48 ::/0");
    ip("route add 2001:db8:9::/48 dev vpn");
    expect_configured("192.0.2.3/24 2001:db8::2/80", "203.0.113.0/24 2001:db8:2::/48");
    const char *addresses = ip("-brief address show vpn");
    expect_within(addresses, " 192.0.2.3/24 metric 1000000 2001:db8::2/80 metric 1000000 \n");
    ck_assert(!strstr(addresses, "192.0.2.2"));
    ck_assert_str_eq(ip("-4 route show proto 211"),
                     "203.0.113.0/24 dev vpn scope link metric 1000001 \n");
    ck_assert_str_eq(ip("-6 route show proto 211"),
                     "2001:db8:2::/48 dev vpn metric 1000001 pref medium\n");
    expect_within(ip("-6 route"), "2001:db8:9::/48");

    expect_configured("192.0.2.3/24", "");
    ck_assert_str_eq(ip("route show table all proto 211"), "");
}
END_TEST

START_TEST(the_same_plan_again_changes_nothing)
{
    const char *addresses = "192.0.2.2/24 2001:db8::2/64";
    const char *routes = "192.0.2.0/24 198.51.100.9/24 0.0.0.0/0 2001:db8::/64 ::/0";
    expect_configured(addresses, routes);
    await_address("2001:db8::2");
    ip("link show vpn"); /* waits for the kernel to finish with the link */
    struct uplink_monitor *monitor = uplink_monitor_new(&error);
    expect_configured(addresses, routes);
    ck_assert(!is_readable(uplink_monitor_fd(monitor)));
    uplink_monitor_free(monitor);
}
END_TEST

START_TEST(an_equal_route_of_the_host_stays_in_force_until_it_goes)
{
    namespace_link("eth0");
    ip("address add 192.0.2.9/24 dev eth0 metric 20600");
    ip("route add 198.51.100.0/24 dev eth0");
    ip("route add 203.0.113.0/24 dev eth0 metric 1000001");
    ip("route add 2001:db8:1::/48 dev eth0");
    expect_configured("192.0.2.2/24 2001:db8::2/64",
                      "198.51.100.0/24 203.0.113.0/24 2001:db8:1::/48");

    const char *destinations[] = {"192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8:1::1"};
    for (size_t i = 0; i < COUNT_OF(destinations); i++)
        expect_within(ip("route get %s", destinations[i]), "dev eth0");
    ip("link delete eth0");
    for (size_t i = 0; i < COUNT_OF(destinations); i++)
        expect_within(ip("route get %s", destinations[i]), "dev vpn");
}
END_TEST

START_TEST(without_ipv6_the_rest_is_set_and_only_no_address_at_all_fails)
{
    write_text("/proc/sys/net/ipv6/conf/vpn/disable_ipv6", "1");
    capture_start(&captured);
    bool configured =
        configure("2001:db8::2/64 192.0.2.2/24", "2001:db8:1::/48 2001:db8:2::/48 198.51.100.0/24");
    ck_assert_uint_eq(capture_stop(&captured), 2);
    ck_assert(configured);
    expect_within(captured.text, "2 of 3 left out");
    expect_within(ip("route get 198.51.100.1"), "dev vpn");

    ck_assert(!configure("2001:db8::2/64", ""));
    expect_within(error.message, "none of its addresses");
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    namespace_require_tun();
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, the_interface_is_usable_at_once_and_has_no_link_local_address);
    tcase_add_test(tests, a_new_plan_replaces_what_is_ours_and_leaves_the_rest);
    tcase_add_test(tests, the_same_plan_again_changes_nothing);
    tcase_add_test(tests, an_equal_route_of_the_host_stays_in_force_until_it_goes);
    tcase_add_test(tests, without_ipv6_the_rest_is_set_and_only_no_address_at_all_fails);
}
