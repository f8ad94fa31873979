/* The host plan, for hosts that the lab cannot build. */
#include "dtlsvpn/host/policy/host_plan.h"

#include "literals.h"

#include "dtlsvpn/base/address_scope.h"

#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <stdlib.h>

enum { LOOPBACK = 1, ETHERNET, OTHER, PORT, TUNNEL, MANY = 6000 };

static struct local_link links[] = {{.name = "lo", .index = LOOPBACK},
                                    {.name = "eth0", .index = ETHERNET},
                                    {.name = "other0", .index = OTHER},
                                    {.name = "port0", .index = PORT},
                                    {.name = "dtlsvpn0", .index = TUNNEL, .kind = LINK_TUN}};
static struct local_address addresses[MANY];
static struct local_route routes[MANY];
static struct routing_rule rules[4];
static struct network_state state;
static struct exceptions exceptions;
static struct host_policy policy;
static struct settings settings;
static struct host_plan plan;

static void add_route(unsigned index, const char *network, const char *gateway, uint32_t table)
{
    routes[state.route_count++] = (struct local_route){
        .network = prefix_from(network),
        .gateway = gateway ? prefix_from(gateway).ip : (struct ip_address){.version = 0},
        .in_main_table = table == RT_TABLE_MAIN,
        .index = index,
        .table = table};
}

static void add_address(unsigned index, const char *address)
{
    struct prefix prefix = prefix_from(address), network = prefix_network(&prefix);
    addresses[state.address_count++] = (struct local_address){prefix.ip, index};
    add_route(index, prefix_text(&network).text, NULL, RT_TABLE_MAIN);
}

static void add_rule(uint32_t priority, uint32_t table)
{
    rules[state.rules.count++] = (struct routing_rule){
        .priority = priority, .action = RULE_LOOKUP, .target = table, .from.ip.version = 4};
}

/* A laptop with a full tunnel, and a second link that each test sets up. */
static void set_up(void)
{
    state = (struct network_state){links, COUNT_OF(links), addresses, 0, routes, 0, {rules, 0}};
    links[OTHER - 1] = (struct local_link){.name = "other0", .index = OTHER};
    links[PORT - 1] = (struct local_link){.name = "port0", .index = PORT};
    add_address(ETHERNET, "192.168.1.2/24");
    add_route(ETHERNET, "0.0.0.0/0", "192.168.1.1", RT_TABLE_MAIN);
    exceptions = (struct exceptions){0};
    policy = (struct host_policy){TUNNEL, "dtlsvpn0", .full_tunnel = true, .filtered = true,
                                  .exceptions = &exceptions};
    settings = (struct settings){.addresses = {prefix_from("10.77.0.2/16")}, .address_count = 1};
}

static void make_plan(void)
{
    struct error error;
    ck_assert(host_plan_make(&policy, &settings, &state, &plan, &error));
}

static const struct routing_rule *find_lookup(uint32_t table)
{
    for (size_t i = 0; i < plan.routing.rule_count; i++)
        if (plan.routing.rules[i].action == RULE_LOOKUP && plan.routing.rules[i].target == table)
            return &plan.routing.rules[i];
    ck_abort_msg("no rule looks the table %u up", table);
}

static const struct {
    const char *network, *gateway;
    uint32_t table;
    bool is_uplink;
} further_routes[] = {
    {"10.9.0.0/16", "192.168.2.1", RT_TABLE_MAIN, false},
    {"2001:db8:1::/64", NULL, RT_TABLE_MAIN, false},
    {"0.0.0.0/0", NULL, 100, true},
    {"128.0.0.0/1", NULL, RT_TABLE_MAIN, true},
    {"2000::/3", NULL, RT_TABLE_MAIN, true},
    {"192.0.2.1/32", "192.168.2.1", RT_TABLE_MAIN, true},
    {"10.200.0.0/16", "192.168.2.1", RT_TABLE_MAIN, true}, /* to the server */
};

START_TEST(a_link_that_leads_outside_in_any_way_is_not_answered)
{
    struct ip_address server = prefix_from("10.200.0.1").ip;
    policy.servers = &server;
    policy.server_count = 1;
    add_address(OTHER, "192.168.2.2/24");
    add_route(OTHER, further_routes[_i].network, further_routes[_i].gateway,
              further_routes[_i].table);
    make_plan();
    ck_assert(link_set_has(&plan.filter.uplinks, OTHER) == further_routes[_i].is_uplink);
    ck_assert(link_set_has(&plan.filter.inside_links, OTHER) != further_routes[_i].is_uplink);
    ck_assert_uint_eq(plan.filter.local_networks.network_count, 0);
}
END_TEST

START_TEST(a_bridge_with_a_network_card_is_not_reached_like_containers)
{
    links[OTHER - 1].kind = LINK_BRIDGE;
    links[PORT - 1].master = OTHER;
    add_address(OTHER, "172.17.0.1/16");
    make_plan();
    ck_assert_uint_eq(plan.filter.local_networks.network_count, 0);
    links[PORT - 1].kind = LINK_TUN;
    make_plan();
    ck_assert_uint_eq(plan.filter.local_networks.network_count, 1);
}
END_TEST

START_TEST(bypass_of_an_uplink_spares_its_networks_and_not_its_default_route)
{
    exceptions = (struct exceptions){.links = {"eth*"}, .link_count = 1};
    make_plan();
    ck_assert_uint_eq(plan.filter.open_links.count, 0);
    ck_assert_uint_eq(plan.filter.local_networks.network_count, 1);
    expect_text(prefix_text(&plan.filter.local_networks.networks[0].network), "192.168.1.0/24");
}
END_TEST

START_TEST(only_a_tunnel_that_is_an_uplink_has_its_outer_packets_let_out)
{
    links[OTHER - 1].kind = LINK_IP_TUNNEL;
    links[OTHER - 1].underlay =
        (struct underlay){prefix_from("2001:db8::af").ip, {IPPROTO_IPIP}, 0};
    add_address(OTHER, "192.0.0.2/29");
    add_route(OTHER, "198.51.100.0/24", "192.0.0.1", RT_TABLE_MAIN);
    make_plan();
    ck_assert_uint_eq(plan.filter.underlay_count, 0);
    add_route(OTHER, "0.0.0.0/0", NULL, RT_TABLE_MAIN);
    make_plan();
    ck_assert_uint_eq(plan.filter.underlay_count, 1);
    settings.routes[settings.route_count++] = prefix_from("2001:db8::/64");
    make_plan();
    ck_assert_uint_eq(plan.filter.underlay_count, 0);
}
END_TEST

START_TEST(a_translator_needs_the_way_to_the_server_and_one_ipv6_address_routed_to_it)
{
    links[OTHER - 1].kind = LINK_TUN;
    add_address(OTHER, "fd18::1/128");
    add_route(OTHER, "2001:db8:5::/64", "fd18::2", RT_TABLE_MAIN);
    add_route(OTHER, "0.0.0.0/0", NULL, RT_TABLE_MAIN);
    make_plan();
    ck_assert_uint_eq(plan.filter.translator_count, 0);
    add_route(OTHER, "2001:db8::464/128", NULL, RT_TABLE_MAIN);
    make_plan();
    ck_assert_uint_eq(plan.filter.translator_count, 1);
    routes[state.route_count - 2].network = prefix_from("10.9.0.0/16");
    make_plan();
    ck_assert_uint_eq(plan.filter.translator_count, 0);
}
END_TEST

START_TEST(the_main_tables_copy_of_a_route_leaves_out_exactly_what_is_bypassed)
{
    settings.routes[settings.route_count++] = prefix_from("172.20.0.0/16");
    exceptions.networks[exceptions.network_count++] = prefix_from("172.20.5.0/24");
    exceptions.networks[exceptions.network_count++] = prefix_from("172.20.255.255");
    make_plan();
    struct ip_address ip = settings.routes[0].ip;
    for (unsigned host = 0; host <= UINT16_MAX; host++) {
        ip.bytes[2] = (uint8_t)(host >> 8);
        ip.bytes[3] = (uint8_t)host;
        quick_assert(prefixes_contain(plan.interface.routes, plan.interface.route_count, &ip) !=
                     prefixes_contain(exceptions.networks, exceptions.network_count, &ip));
    }
}
END_TEST

START_TEST(a_connection_that_may_have_come_through_the_tunnel_is_not_let_out)
{
    struct accepted_connection connection = {endpoint_from("192.168.1.2", 22),
                                             endpoint_from("10.2.0.9", 40000)};
    policy.accepted = (struct accepted_connections){&connection, 1};
    policy.subnets_unknown = true;
    make_plan();
    ck_assert_uint_eq(plan.filter.connection_count, 1);
    settings.subnets[settings.subnet_count++] = prefix_from("192.168.1.0/24");
    make_plan();
    ck_assert_uint_eq(plan.filter.connection_count, 0);
    settings = (struct settings){0};
    make_plan();
    ck_assert_uint_eq(plan.filter.connection_count, 0);
}
END_TEST

START_TEST(the_rules_go_before_a_tool_that_diverts_but_never_before_the_local_table)
{
    add_rule(50, RT_TABLE_MAIN);
    add_rule(100, RT_TABLE_LOCAL);
    add_rule(500, 7);
    add_rule(1000, 8);
    add_route(ETHERNET, "0.0.0.0/0", "192.168.1.1", 8);
    make_plan();
    for (size_t i = 0; i < plan.routing.rule_count; i++)
        ck_assert(plan.routing.rules[i].priority > 500 && plan.routing.rules[i].priority < 1000);
}
END_TEST

START_TEST(the_tunnel_keeps_its_rules_and_routes_on_a_host_with_thousands_of_networks)
{
    exceptions =
        (struct exceptions){.local_lan = true, .inbound = {{0, 22, 22}}, .inbound_count = 1};
    for (unsigned i = 0; state.route_count < MANY; i++) {
        char address[32];
        snprintf(address, sizeof address, "fd00:%x::1/64", i);
        add_address(ETHERNET, address);
    }
    for (; settings.route_count < ROUTES_MAX; settings.route_count++)
        settings.routes[settings.route_count] = (struct prefix){
            {{172, 16, (uint8_t)(settings.route_count >> 8), (uint8_t)settings.route_count}, 4},
            32};
    make_plan();
    ck_assert_uint_lt(find_lookup(TABLE_SPLIT)->priority, find_lookup(TABLE_FULL)->priority);
    size_t into_tunnel = 0;
    for (size_t i = 0; i < plan.routing.route_count; i++)
        into_tunnel +=
            plan.routing.routes[i].table == TABLE_FULL && plan.routing.routes[i].index == TUNNEL;
    ck_assert_uint_eq(into_tunnel, ROUTES_MAX + 3);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_loop_test(tests, a_link_that_leads_outside_in_any_way_is_not_answered, 0,
                        COUNT_OF(further_routes));
    tcase_add_test(tests, a_bridge_with_a_network_card_is_not_reached_like_containers);
    tcase_add_test(tests, bypass_of_an_uplink_spares_its_networks_and_not_its_default_route);
    tcase_add_test(tests, only_a_tunnel_that_is_an_uplink_has_its_outer_packets_let_out);
    tcase_add_test(tests,
                   a_translator_needs_the_way_to_the_server_and_one_ipv6_address_routed_to_it);
    tcase_add_test(tests, the_main_tables_copy_of_a_route_leaves_out_exactly_what_is_bypassed);
    tcase_add_test(tests, a_connection_that_may_have_come_through_the_tunnel_is_not_let_out);
    tcase_add_test(tests, the_rules_go_before_a_tool_that_diverts_but_never_before_the_local_table);
    tcase_add_test(tests,
                   the_tunnel_keeps_its_rules_and_routes_on_a_host_with_thousands_of_networks);
}
