/* Answers through a standby link under strict rp_filter.
 *
 *     HERE  10.0.1.2 ---- eth0, the default ---- 10.0.1.1  THERE, with the server
 *           10.0.2.2 ---- wlan0 ---------------- 10.0.2.1  at 203.0.113.1
 */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/host/netlink/return_route.h"

#include <linux/rtnetlink.h>
#include <stdio.h>
#include <stdlib.h>

#define SERVER "203.0.113.1"

static struct udp_socket server;
static struct udp_socket client;
static struct uplink standby;
static struct error error;

static void set_up(void)
{
    const char *names[] = {"eth0", "wlan0"};
    for (int number = 1; number <= 2; number++) {
        namespace_link(names[number - 1]);
        namespace_enter(THERE);
        ip("address add 10.0.%d.1/24 dev %s", number, names[number - 1]);
        namespace_enter(HERE);
        ip("address add 10.0.%d.2/24 dev %s", number, names[number - 1]);
        ip("route add default via 10.0.%d.1 metric %d", number, number);
    }
    namespace_enter(THERE);
    ip("address add " SERVER " dev lo");
    server = open_server(4, 4433);
    namespace_enter(HERE);
    write_text("/proc/sys/net/ipv4/conf/all/rp_filter", "1");

    struct endpoint remote = endpoint_from(SERVER, 4433);
    struct uplink_list list;
    ck_assert(uplinks_find(&(struct uplink_policy){0}, &remote, 1, &list, &error) &&
              list.count == 2);
    standby = list.items[1];
    client = open_client("wlan0", SERVER, 4433);
}

static void set_route(uint16_t port)
{
    ck_assert_msg(return_route_set(&standby, port, &error), "%s", error.message);
}

/* The counter of rp_filter's drops, which only /proc has. */
static unsigned long filtered_count(void)
{
    char names[8192];
    char values[sizeof names];
    FILE *file = fopen("/proc/self/net/netstat", "re");
    ck_assert(file && fgets(names, sizeof names, file) && fgets(values, sizeof values, file));
    fclose(file);
    char *name_cursor = names;
    char *value_cursor = values;
    while (name_cursor && value_cursor) {
        const char *value = strsep(&value_cursor, " ");
        if (strcmp(strsep(&name_cursor, " "), "IPReversePathFilter") == 0)
            return strtoul(value, NULL, 10);
    }
    ck_abort_msg("the kernel does not count rp_filter's drops");
    return 0;
}

/* Waits until the answer has either arrived or been filtered. */
static bool gets_answer(void)
{
    unsigned long filtered = filtered_count();
    char answer;
    ck_assert(send(client.fd, "?", 1, 0) == 1);
    echo_once(&server);
    for (int tries = 0; filtered_count() == filtered; be_patient(&tries)) {
        if (recv(client.fd, &answer, 1, 0) == 1)
            return true;
    }
    return false;
}

static void expect_no_trace(void)
{
    ck_assert(!strstr(ip("rule"), "proto 211"));
    ck_assert_str_eq(ip("route show table all proto 211"), "");
}

START_TEST(answers_arrive_only_while_the_return_route_is_set)
{
    ck_assert(!gets_answer());
    set_route(client.local.port);
    ck_assert(gets_answer());
    expect_within(ip("route get " SERVER), "dev eth0");
    return_route_remove(&standby, client.local.port);
    ck_assert(!gets_answer());
    expect_no_trace();
}
END_TEST

START_TEST(setting_it_again_announces_nothing_whatever_the_gateway)
{
    const char *gateways[] = {"10.0.2.1", "198.51.100.1", "fe80::1", NULL};
    standby.gateway = gateways[_i] ? prefix_from(gateways[_i]).ip : (struct ip_address){0};
    set_route(client.local.port);
    struct uplink_monitor *monitor = uplink_monitor_new(&error);
    set_route(client.local.port);
    ck_assert(!is_readable(uplink_monitor_fd(monitor)));
    uplink_monitor_free(monitor);

    standby.gateway = prefix_from("10.0.2.77").ip;
    return_route_remove(&standby, client.local.port);
    expect_no_trace();
}
END_TEST

START_TEST(setting_it_again_follows_the_gateway_and_restores_what_was_deleted)
{
    struct ip_address gateway = standby.gateway;
    standby.gateway = prefix_from("10.0.2.77").ip;
    set_route(client.local.port);
    standby.gateway = gateway;
    set_route(client.local.port);
    ck_assert(gets_answer());

    ip("rule flush protocol 211");
    ip("route flush table all proto 211");
    ck_assert(!gets_answer());
    set_route(client.local.port);
    ck_assert(gets_answer());
}
END_TEST

START_TEST(a_sweep_takes_only_what_is_ours_and_abandoned)
{
    ip("rule add ipproto udp sport 9 lookup 1443300009");
    ip("route add default dev eth0 table 1443300009");
    ip("route add 198.51.100.0/24 dev eth0 proto 211");
    set_route(7);
    ip("rule flush protocol 211"); /* leaves a table without its rule */
    set_route(8);
    set_route(client.local.port);
    return_route_sweep();
    ck_assert(gets_answer());

    close(client.fd);
    return_route_sweep();
    ip("rule delete lookup 1443300009");
    ip("route delete default table 1443300009");
    ip("route delete 198.51.100.0/24");
    expect_no_trace();
}
END_TEST

/* Among whatever else IPv6 does by itself on a new link. */
static bool has_announced_our_route(const struct uplink_monitor *monitor)
{
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
    } news;
    bool any = false;
    while (recv(uplink_monitor_fd(monitor), &news, sizeof news, MSG_DONTWAIT) > 0)
        any |= news.header.nlmsg_type == RTM_NEWROUTE && news.route.rtm_protocol == 211;
    return any;
}

START_TEST(an_ipv6_socket_has_one_apart_from_that_of_the_same_ipv4_port)
{
    uint16_t port = client.local.port;
    struct uplink ipv6 = standby;
    ipv6.remote = endpoint_from("2001:db8::1", 4433);
    ipv6.gateway = prefix_from("fe80::1").ip;
    ipv6.local = prefix_from("fd00::2").ip;
    set_route(port);
    struct uplink_monitor *monitor = uplink_monitor_new(&error);
    ck_assert(return_route_set(&ipv6, port, &error) && has_announced_our_route(monitor));
    ck_assert(return_route_set(&ipv6, port, &error) && !has_announced_our_route(monitor));
    uplink_monitor_free(monitor);
    expect_within(ip("route get 2001:db8::1 ipproto udp sport %u", port), "via fe80::1 dev wlan0");
    if (_i == 0)
        return_route_remove(&ipv6, port);
    else
        return_route_sweep();
    ck_assert(!strstr(ip("-6 rule"), "proto 211"));
    ck_assert_str_eq(ip("-6 route show table all proto 211"), "");
    ck_assert(gets_answer());
}
END_TEST

START_TEST(a_failure_names_the_link)
{
    drop_privilege();
    ck_assert(!return_route_set(&standby, client.local.port, &error));
    expect_within(error.message, "wlan0");
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, answers_arrive_only_while_the_return_route_is_set);
    tcase_add_loop_test(tests, setting_it_again_announces_nothing_whatever_the_gateway, 0, 4);
    tcase_add_test(tests, setting_it_again_follows_the_gateway_and_restores_what_was_deleted);
    tcase_add_test(tests, a_sweep_takes_only_what_is_ours_and_abandoned);
    tcase_add_loop_test(tests, an_ipv6_socket_has_one_apart_from_that_of_the_same_ipv4_port, 0, 2);
    tcase_add_test(tests, a_failure_names_the_link);
}
