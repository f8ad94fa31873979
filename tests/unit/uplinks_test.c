/* Finding and ranking uplinks. Link N has 10.0.N.2/24 and 2001:db8:N::2/64, its router the 1. */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/host/dbus/network_manager.h"
#include "dtlsvpn/host/netlink/uplinks.h"

#include <stdio.h>
#include <sys/stat.h>

#define SERVER4 "203.0.113.1"
#define SERVER6 "2001:db8:ff::1"

static struct uplink_policy policy;
static struct uplink_list list;
static struct error error;

static void add_link(const char *name, int number)
{
    namespace_link(name);
    ip("address add 10.0.%d.2/24 dev %s", number, name);
    ip("address add 2001:db8:%d::2/64 dev %s nodad", number, name);
}

static void set_up(void)
{
    add_link("eth0", 1);
    add_link("wlan0", 2);
    await_address("2001:db8:2::2");
}

static void add_default_routes(int cable_metric, int wifi_metric)
{
    ip("route append default via 10.0.1.1 metric %d", cable_metric);
    ip("route append default via 10.0.2.1 metric %d", wifi_metric);
}

/* One pattern. Lasts until the end of the block. */
#define PATTERN(text) ((struct link_patterns){(char *[]){(char[]){text}}, 1})

/* Describes the uplinks to one or two addresses as `RANK:NAME/VERSION`, with `$` if metered. */
static const char *find(const char *first, const char *second)
{
    static char text[512];
    struct endpoint remotes[] = {endpoint_from(first, 4433), endpoint_from(second ?: first, 4433)};
    ck_assert_msg(uplinks_find(&policy, remotes, second ? 2 : 1, &list, &error), "%s",
                  error.message);
    size_t size = 0;
    text[0] = '\0';
    for (const struct uplink *uplink = list.items; uplink < list.items + list.count; uplink++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%u:%s/%u%s",
                                 size > 0 ? " " : "", uplink->rank, uplink->name,
                                 uplink->remote.ip.version, uplink->metered ? "$" : "");
    return text;
}

static void expect_hop(size_t position, const char *local, const char *gateway)
{
    expect_text(ip_text(&list.items[position].local), local);
    expect_text(ip_text(&list.items[position].gateway), gateway);
}

START_TEST(links_rank_by_specificity_and_then_by_metric)
{
    ck_assert_str_eq(find(SERVER4, SERVER6), "");
    ip("link set wlan0 mtu 1400");
    add_default_routes(600, 100);
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/4 1:eth0/4");
    expect_hop(0, "10.0.2.2", "10.0.2.1");
    expect_hop(1, "10.0.1.2", "10.0.1.1");
    ck_assert(list.items[0].index == if_nametoindex("wlan0") && list.items[0].remote.port == 4433);
    ck_assert(list.items[0].mtu == 1400 && list.items[1].mtu == 1500 && list.items[0].carrier);

    ip("route add 203.0.113.0/24 dev eth0 metric 900 mtu 1300");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4 1:wlan0/4");
    ck_assert(list.items[0].gateway.version == 0 && list.items[0].mtu == 1300);
}
END_TEST

START_TEST(a_links_ipv4_metric_speaks_for_its_ipv6_route_too)
{
    add_default_routes(100, 600);
    ip("route add default via fe80::1 dev eth0 metric 1024");
    ip("route add default via fe80::1 dev wlan0 metric 50");
    ck_assert_str_eq(find(SERVER6, SERVER4), "0:eth0/6 0:eth0/4 1:wlan0/6 1:wlan0/4");
    expect_hop(0, "2001:db8:1::2", "fe80::1");
    ck_assert_str_eq(find(SERVER6, NULL), "0:wlan0/6 1:eth0/6");
}
END_TEST

START_TEST(the_only_link_with_ipv6_comes_before_a_second_choice_for_ipv4)
{
    add_link("usb0", 3);
    ip("route add default via 10.0.1.1 metric 100");
    ip("route add default via 10.0.3.1 metric 700");
    ip("route add default via fe80::1 dev wlan0 metric 1024");
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:eth0/4 1:wlan0/6 2:usb0/4");
}
END_TEST

START_TEST(equal_links_share_a_rank_unless_one_is_metered)
{
    add_default_routes(100, 100);
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4 0:wlan0/4");
    policy.metered = PATTERN("eth*");
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/4 1:eth0/4$");
}
END_TEST

START_TEST(a_bond_ranks_a_metered_link_last_unless_it_has_a_quota)
{
    add_default_routes(100, 600);
    policy.prefer = policy.metered = PATTERN("eth0");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4$ 1:wlan0/4");
    policy.metered_last = true;
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/4 1:eth0/4$");
    policy.quotas = PATTERN("eth*");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4$ 1:wlan0/4");
    ck_assert(list.items[0].has_quota && !list.items[1].has_quota);
}
END_TEST

START_TEST(settings_prefer_and_exclude_links_and_the_tunnel_never_counts)
{
    add_link("vpn", 3);
    add_default_routes(100, 600);
    ip("route add 128.0.0.0/1 dev vpn");
    policy.tunnel_index = if_nametoindex("vpn");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4 1:wlan0/4");
    policy.prefer = PATTERN("wl*");
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/4 1:eth0/4");
    policy.exclude = PATTERN("wlan[0-9]");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4");
}
END_TEST

static void pretend_modem(const char *name, unsigned index)
{
    char text[64];
    snprintf(text, sizeof text, "/sys/class/net/%s", name);
    ck_assert(mkdir(text, 0755) == 0 && chdir(text) == 0);
    snprintf(text, sizeof text, "DEVTYPE=wwan\nINTERFACE=%s\nIFINDEX=%u\n", name, index);
    write_text("uevent", text);
}

START_TEST(mobile_broadband_is_metered_by_name_or_by_type_unless_overruled)
{
    add_link("wwan0", 3);
    add_default_routes(100, 600);
    ip("route add default via 10.0.3.1 metric 700");
    mount_empty("/sys/class/net");
    pretend_modem("eth0", if_nametoindex("eth0"));
    pretend_modem("wlan0", 999); /* another namespace's */
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4$ 1:wlan0/4 2:wwan0/4$");
    policy.unmetered = PATTERN("*");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4 1:wlan0/4 2:wwan0/4");
}
END_TEST

START_TEST(a_penalty_of_network_managers_counts_only_while_its_check_can_pass)
{
    static struct network_manager_view view;
    policy.network_manager = &view;
    add_default_routes(20100, 600);
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/4 1:eth0/4");
    view.check_is_blocked = true;
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4 1:wlan0/4");
}
END_TEST

START_TEST(a_wildcard_puts_a_metered_link_after_the_others)
{
    add_default_routes(100, 600);
    policy.metered = PATTERN("eth0");
    policy.prefer = PATTERN("e*");
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/4 1:eth0/4$");
}
END_TEST

START_TEST(a_link_without_carrier_keeps_its_rank_and_one_that_is_down_goes)
{
    add_default_routes(100, 600);
    ip("route add default via fe80::1 dev eth0");
    namespace_enter(THERE);
    ip("link set eth0 down");
    namespace_enter(HERE);
    for (int tries = 0; !strstr(ip("route"), "linkdown");)
        be_patient(&tries);
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:eth0/4 0:eth0/6 1:wlan0/4");
    ck_assert(!list.items[0].carrier && list.items[2].carrier);
    ip("link set eth0 down");
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:wlan0/4");
}
END_TEST

START_TEST(each_next_hop_of_a_multipath_route_counts)
{
    ip("route add default nexthop via 10.0.1.1 nexthop via 10.0.2.1");
    ip("-6 route add default nexthop via 2001:db8:1::1 nexthop via 2001:db8:2::1");
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:eth0/4 0:wlan0/4 0:eth0/6 0:wlan0/6");
    expect_hop(1, "10.0.2.2", "10.0.2.1");
    expect_hop(3, "2001:db8:2::2", "2001:db8:2::1");
}
END_TEST

START_TEST(routes_through_nexthop_objects_count)
{
    write_text("/proc/sys/net/ipv4/nexthop_compat_mode", _i == 0 ? "0" : "1");
    ip("nexthop add id 1 via 10.0.1.1 dev eth0");
    ip("nexthop add id 2 via fe80::1 dev wlan0");
    ip("nexthop add id 3 group 1/2");
    ip("route add default nhid 3");
    ip("-6 route add default nhid 2");
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:eth0/4 0:wlan0/4 0:wlan0/6");
    expect_hop(0, "10.0.1.2", "10.0.1.1");
    expect_hop(1, "10.0.2.2", "fe80::1");
}
END_TEST

START_TEST(each_member_of_an_ipv6_group_counts_and_has_its_own_source)
{
    write_text("/proc/sys/net/ipv4/nexthop_compat_mode", _i == 0 ? "0" : "1");
    ip("address add fd00:2::2/64 dev wlan0 nodad");
    ip("nexthop add id 1 via fe80::1 dev eth0");
    ip("nexthop add id 2 via fe80::2 dev wlan0");
    ip("nexthop add id 3 group 1/2");
    ip("-6 route add default nhid 3");
    for (int host = 1; host <= 8; host++) { /* which the kernel's hash spreads over the members */
        char server[32];
        snprintf(server, sizeof server, "2001:db8:ff::%d", host);
        ck_assert_str_eq(find(server, NULL), "0:eth0/6 0:wlan0/6");
        expect_hop(0, "2001:db8:1::2", "fe80::1");
        expect_hop(1, "2001:db8:2::2", "fe80::2");
        ck_assert(list.items[0].steered && list.items[1].steered);
    }
}
END_TEST

START_TEST(a_table_for_one_of_a_links_addresses_gives_that_source)
{
    ip("route add default via 10.0.1.1");
    ip("address add 10.0.2.3/24 dev wlan0");
    ip("address add 2001:db8:22::2/64 dev wlan0 nodad");
    ip("route add default via 10.0.2.1 table 1000");
    ip("route add default via fe80::1 dev wlan0 table 1000");
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:eth0/4");
    ip("rule add from 10.0.2.3 lookup 1000");
    ip("-6 rule add from 2001:db8:2::/64 lookup 1000");
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:eth0/4 1:wlan0/4 1:wlan0/6");
    expect_hop(1, "10.0.2.3", "10.0.2.1");
    expect_hop(2, "2001:db8:2::2", "fe80::1");
    ck_assert(!list.items[0].needs_source && list.items[1].needs_source);
    ck_assert(!list.items[2].steered);
}
END_TEST

START_TEST(a_route_from_a_prefix_takes_a_source_there_even_from_another_link)
{
    namespace_link("wan");
    ip("address add 2001:db8:2::3/64 dev wlan0 nodad preferred_lft 0");
    ip("address add 2001:db8:22::2/64 dev wlan0 nodad");
    ip("route add default from 2001:db8:2::/64 via fe80::2 dev wlan0 metric 600");
    ip("route add default from 2001:db8:99::/64 via fe80::9 dev eth0 metric 50");
    ck_assert_str_eq(find(SERVER6, NULL), "0:wlan0/6");
    expect_hop(0, "2001:db8:2::2", "fe80::2");
    ip("route add default from 2001:db8:1::/48 via fe80::3 dev wan metric 100");
    ck_assert_str_eq(find(SERVER6, NULL), "0:wan/6 1:wlan0/6");
    expect_hop(0, "2001:db8:1::2", "fe80::3");
}
END_TEST

START_TEST(a_table_that_a_mark_picks_counts)
{
    const char *version = _i == 0 ? "-4" : "-6", *server = _i == 0 ? SERVER4 : SERVER6;
    policy.mark = 0x1151;
    ip("%s route add default via %s table 2", version, _i == 0 ? "10.0.2.1" : "2001:db8:2::1");
    ip("%s route add local default dev lo table 3", version);
    ip("%s rule add fwmark 1 lookup 3", version);
    ck_assert_str_eq(find(server, NULL), "");
    ip("%s rule add fwmark 0x200/0x3f00 lookup 2", version);
    ck_assert_str_eq(find(server, NULL), _i == 0 ? "0:wlan0/4" : "0:wlan0/6");
    ck_assert(list.items[0].steered);
}
END_TEST

START_TEST(another_tools_mark_is_not_borrowed_to_pass_its_block)
{
    add_default_routes(100, 600);
    ip("rule add priority 10 fwmark 7 lookup main");
    ip("rule add priority 20 prohibit");
    ck_assert_str_eq(find(SERVER4, NULL), "");
}
END_TEST

START_TEST(another_profiles_tunnel_counts_only_by_a_route_that_its_server_has_pushed)
{
    namespace_link("other");
    ip("address add 10.77.0.2/16 dev other metric 1000000");
    ip("route add default via 10.0.1.1 metric 100");
    ip("route add default dev other proto 211 metric 1");
    ip("route add 128.0.0.0/1 dev other");
    policy.tunnel_index = if_nametoindex("wlan0");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4");
    ck_assert_str_eq(find("100.64.0.1", NULL), "0:eth0/4");
    ck_assert_str_eq(find("10.77.0.1", NULL), "0:other/4 1:eth0/4");
    ip("route add 203.0.113.0/24 dev other proto 211");
    ck_assert_str_eq(find(SERVER4, NULL), "0:other/4 1:eth0/4");
    policy.tunnel_index = 0; /* dtlsvpn-ping goes where any program would */
    ck_assert_str_eq(find("100.64.0.1", NULL), "0:other/4 1:eth0/4");
}
END_TEST

START_TEST(a_route_without_a_gateway_does_not_make_a_neighbour)
{
    namespace_link("ppp0");
    ip("address add 100.64.0.2 peer 100.64.0.1 dev ppp0");
    ip("route add default dev ppp0");
    ck_assert_str_eq(find("100.64.0.1", "10.0.2.53"), "0:ppp0/4 0:ppp0/4 1:wlan0/4");
    ck_assert(list.items[0].is_neighbour && !list.items[1].is_neighbour);
    ck_assert(list.items[2].is_neighbour);
}
END_TEST

START_TEST(a_link_that_a_rule_chooses_comes_first_and_one_that_it_only_serves_last)
{
    ip("route add default via 10.0.1.1 metric 100");
    ip("route add default via 10.0.2.1 table 1000 metric %d", _i == 0 ? 900 : 0);
    ip("rule add %s lookup 1000", _i == 0 ? "to " SERVER4 : "oif wlan0");
    ck_assert_str_eq(find(SERVER4, NULL), _i == 0 ? "0:wlan0/4 1:eth0/4" : "0:eth0/4 1:wlan0/4");
}
END_TEST

START_TEST(a_forbidding_route_hides_the_default_ones)
{
    add_default_routes(100, 600);
    ip("route add %s " SERVER4, _i == 0 ? "unreachable" : "blackhole");
    ck_assert_str_eq(find(SERVER4, NULL), "");
}
END_TEST

START_TEST(a_server_on_this_host_has_one_uplink_which_works)
{
    const char *cases[][2] = {{"127.0.0.1", "0:lo/4"},
                              {"127.0.0.9", "0:lo/4"},
                              {"::1", "0:lo/6"},
                              {"10.0.2.2", "0:wlan0/4"},
                              {"2001:db8:2::2", "0:wlan0/6"}};
    add_default_routes(100, 600);
    ip("route add default via fe80::1 dev eth0");
    ck_assert_str_eq(find(cases[_i][0], NULL), cases[_i][1]);

    struct udp_socket server = open_server(list.items[0].remote.ip.version, 4433);
    struct udp_socket client = open_client(list.items[0].name, cases[_i][0], 4433);
    ck_assert(ip_equal(&client.local.ip, &list.items[0].local));
    ck_assert(send(client.fd, "?", 1, 0) == 1);
    echo_once(&server);
    await_readable(client.fd);
}
END_TEST

START_TEST(a_link_needs_a_source_address_of_its_own_that_reaches_the_server)
{
    namespace_link("usb0");
    ip("route add default dev usb0");
    ip("route add default via fe80::1 dev usb0");
    ck_assert_str_eq(find(SERVER4, SERVER6), "");

    write_text("/proc/sys/net/ipv6/conf/usb0/accept_dad", "1");
    write_text("/proc/sys/net/ipv6/conf/usb0/dad_transmits", "1000");
    ip("address add 2001:db8:3::2/64 dev usb0");
    ip("address add 169.254.7.2/16 dev usb0 scope link");
    ck_assert_str_eq(find(SERVER4, SERVER6), "");
    ck_assert_str_eq(find("169.254.7.1", NULL), "0:usb0/4");

    ip("address add 2001:db8:3::3/64 dev usb0 nodad");
    ip("route replace default dev usb0 src 10.0.1.2");
    ck_assert_str_eq(find(SERVER4, SERVER6), "0:usb0/4 0:usb0/6");
}
END_TEST

START_TEST(when_there_are_too_many_each_link_keeps_its_first_addresses)
{
    add_default_routes(100, 600);
    struct endpoint remotes[SERVER_ADDRESSES_MAX];
    for (size_t i = 0; i < COUNT_OF(remotes); i++)
        remotes[i] = endpoint_from(SERVER4, (uint16_t)i);
    ck_assert(uplinks_find(&policy, remotes, COUNT_OF(remotes), &list, &error));
    ck_assert_uint_eq(list.count, PATHS_MAX);
    for (size_t i = 0; i < PATHS_MAX; i++) {
        ck_assert_uint_eq(list.items[i].rank, i / (PATHS_MAX / 2));
        ck_assert_uint_eq(list.items[i].remote.port, i % (PATHS_MAX / 2));
    }
}
END_TEST

static void expect_announcement(struct uplink_monitor *monitor, const char *command)
{
    for (int tries = 0; is_readable(uplink_monitor_fd(monitor)); be_patient(&tries))
        uplink_monitor_drain(monitor);
    ip("%s", command);
    await_readable(uplink_monitor_fd(monitor));
}

START_TEST(the_monitor_wakes_for_each_kind_of_change_even_after_an_overflow)
{
    struct uplink_monitor *monitor = uplink_monitor_new(&error);
    int tiny = 1;
    ck_assert(setsockopt(uplink_monitor_fd(monitor), SOL_SOCKET, SO_RCVBUF, &tiny, sizeof tiny) ==
              0);
    for (int i = 0; i < 20; i++)
        ip("route add 198.51.100.%d dev eth0", i);
    ck_assert(has_pending_error(uplink_monitor_fd(monitor)));
    uplink_monitor_drain(monitor);
    ck_assert(!has_pending_error(uplink_monitor_fd(monitor)));

    expect_announcement(monitor, "route add default via 10.0.1.1");
    expect_announcement(monitor, "route add default via fe80::1 dev eth0");
    expect_announcement(monitor, "rule add lookup 7");
    expect_announcement(monitor, "address add 10.0.1.3/24 dev eth0");
    expect_announcement(monitor, "link set eth0 mtu 1400");
    uplink_monitor_free(monitor);
}
END_TEST

/* Gives the link an IPv6 default route, and a NAT64 prefix. */
static void add_nat64(const char *name, int metric, const char *prefix)
{
    static struct nat64_table table;
    ip("route replace default via fe80::1 dev %s metric %d", name, metric);
    table.items[table.count++] = (struct nat64_route){if_nametoindex(name), prefix_from(prefix)};
    policy.nat64 = &table;
}

START_TEST(a_link_uses_its_own_nat64_prefixes_and_only_without_an_ipv4_route)
{
    ip("route add default via fe80::1 dev eth0 metric 100");
    add_nat64("wlan0", 600, "64:ff9b::/96");
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/6");
    expect_text(endpoint_text(&list.items[0].remote), "[64:ff9b::cb00:7101]:4433");
    expect_hop(0, "2001:db8:2::2", "fe80::1");
    add_nat64("wlan0", 600, "2001:db8:64::/96");
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/6 0:wlan0/6");
    ck_assert_str_eq(find("10.0.1.2", NULL), "0:eth0/4");
    uplinks_find_default(&policy, &list);
    ck_assert_uint_eq(list.count, 2);

    ip("route add default via 10.0.2.1");
    ck_assert_str_eq(find(SERVER4, NULL), "0:wlan0/4");
}
END_TEST

START_TEST(a_nat64_ranks_by_its_metric_even_if_a_dns64_has_named_its_address)
{
    add_link("wwan0", 3);
    add_default_routes(100, 600);
    ip("route add default via fe80::1 dev eth0 metric 100");
    add_nat64("wwan0", 700, "64:ff9b::/96");
    ip("route add 64:ff9b::/96 via fe80::1 dev wwan0 metric 700");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4 1:wlan0/4 2:wwan0/6$");
    ck_assert_str_eq(find("64:ff9b::" SERVER4, SERVER4), "0:eth0/4 1:wlan0/4 2:wwan0/6$");
    ip("route add 64:ff9b::/96 via fe80::1 dev wwan0 metric 300");
    ck_assert_str_eq(find(SERVER4, NULL), "0:eth0/4 1:wwan0/6$ 2:wlan0/4");
}
END_TEST

static size_t count_ipv6_only(const char *server)
{
    struct ip_address remote = prefix_from(server).ip;
    ck_assert(uplinks_find_ipv6_only(&policy, &remote, 1, &list, &error));
    return list.count;
}

START_TEST(only_a_link_with_ipv6_and_no_route_to_an_ipv4_server_needs_a_nat64)
{
    ck_assert_uint_eq(count_ipv6_only(SERVER4), 0);
    ip("route add default via fe80::1 dev eth0 metric 100");
    ip("route add default via fe80::1 dev wlan0 metric 600");
    ip("route add " SERVER4 " via 10.0.1.1");
    ck_assert_uint_eq(count_ipv6_only(SERVER4), 1);
    ck_assert_str_eq(list.items[0].name, "wlan0");
    expect_hop(0, "2001:db8:2::2", "fe80::1");
    ck_assert_uint_eq(count_ipv6_only(SERVER6), 0);
    ck_assert_uint_eq(count_ipv6_only("127.0.0.1"), 0);
    ck_assert_uint_eq(count_ipv6_only("10.0.1.2"), 0);
    policy.exclude = PATTERN("wlan0");
    ck_assert_uint_eq(count_ipv6_only(SERVER4), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, links_rank_by_specificity_and_then_by_metric);
    tcase_add_test(tests, a_links_ipv4_metric_speaks_for_its_ipv6_route_too);
    tcase_add_test(tests, the_only_link_with_ipv6_comes_before_a_second_choice_for_ipv4);
    tcase_add_test(tests, equal_links_share_a_rank_unless_one_is_metered);
    tcase_add_test(tests, a_bond_ranks_a_metered_link_last_unless_it_has_a_quota);
    tcase_add_test(tests, settings_prefer_and_exclude_links_and_the_tunnel_never_counts);
    tcase_add_test(tests, mobile_broadband_is_metered_by_name_or_by_type_unless_overruled);
    tcase_add_test(tests, a_penalty_of_network_managers_counts_only_while_its_check_can_pass);
    tcase_add_test(tests, a_wildcard_puts_a_metered_link_after_the_others);
    tcase_add_test(tests, a_link_without_carrier_keeps_its_rank_and_one_that_is_down_goes);
    tcase_add_test(tests, each_next_hop_of_a_multipath_route_counts);
    tcase_add_loop_test(tests, routes_through_nexthop_objects_count, 0, 2);
    tcase_add_loop_test(tests, each_member_of_an_ipv6_group_counts_and_has_its_own_source, 0, 2);
    tcase_add_test(tests, a_table_for_one_of_a_links_addresses_gives_that_source);
    tcase_add_test(tests, a_route_from_a_prefix_takes_a_source_there_even_from_another_link);
    tcase_add_loop_test(tests, a_table_that_a_mark_picks_counts, 0, 2);
    tcase_add_test(tests, another_tools_mark_is_not_borrowed_to_pass_its_block);
    tcase_add_test(tests,
                   another_profiles_tunnel_counts_only_by_a_route_that_its_server_has_pushed);
    tcase_add_test(tests, a_route_without_a_gateway_does_not_make_a_neighbour);
    tcase_add_loop_test(
        tests, a_link_that_a_rule_chooses_comes_first_and_one_that_it_only_serves_last, 0, 2);
    tcase_add_loop_test(tests, a_forbidding_route_hides_the_default_ones, 0, 2);
    tcase_add_loop_test(tests, a_server_on_this_host_has_one_uplink_which_works, 0, 5);
    tcase_add_test(tests, a_link_needs_a_source_address_of_its_own_that_reaches_the_server);
    tcase_add_test(tests, when_there_are_too_many_each_link_keeps_its_first_addresses);
    tcase_add_test(tests, a_link_uses_its_own_nat64_prefixes_and_only_without_an_ipv4_route);
    tcase_add_test(tests, a_nat64_ranks_by_its_metric_even_if_a_dns64_has_named_its_address);
    tcase_add_test(tests, only_a_link_with_ipv6_and_no_route_to_an_ipv4_server_needs_a_nat64);
    tcase_add_test(tests, the_monitor_wakes_for_each_kind_of_change_even_after_an_overflow);
}
