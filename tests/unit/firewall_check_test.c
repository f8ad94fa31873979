/* Verdicts on firewalls as people write them, read back from the kernel. */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/host/firewall/firewall_check.h"
#include "dtlsvpn/host/firewall/nftables.h"
#include "dtlsvpn/host/firewall/ruleset_monitor.h"

#define INPUT(policy, rules)                                                                       \
    "chain in { type filter hook input priority 0; policy " policy "; " rules "; }\n"
#define FORWARD(rules) "chain on { type filter hook forward priority 0; policy drop; " rules "; }\n"

static const struct {
    enum traffic_direction direction;
    bool dropped;
    const char *table;
} cases[] = {
    {TRAFFIC_INPUT, false, INPUT("accept", "tcp dport 4433 drop")},
    {TRAFFIC_INPUT, false, INPUT("accept", "tcp dport != 22 drop")},
    {TRAFFIC_INPUT, false, INPUT("accept", "ip saddr 192.0.2.0/24 drop")},
    {TRAFFIC_INPUT, false, INPUT("accept", "udp dport 4433 limit rate over 9/second drop")},
    {TRAFFIC_INPUT, false, INPUT("accept", "meta nfproto ipv6 drop")},
    {TRAFFIC_INPUT, true, INPUT("accept", "iifname != lo udp dport != 53 counter reject")},
    {TRAFFIC_INPUT, true, INPUT("accept", "ct state established accept; log drop")},
    {TRAFFIC_INPUT, true, INPUT("drop", "tcp dport 4433 accept; udp dport 4434-5000 accept")},
    {TRAFFIC_INPUT, true, INPUT("drop", "iifname docker0 accept; ip protocol icmp accept")},
    {TRAFFIC_INPUT, true, INPUT("drop", "udp dport 4433 return; accept")},
    {TRAFFIC_INPUT, false, INPUT("drop", "ip protocol udp accept")},
    {TRAFFIC_INPUT, false, INPUT("drop", "iifname eth0 ct state new udp dport 4433 accept")},
    {TRAFFIC_INPUT, false, INPUT("drop", "meta l4proto {tcp, udp} th dport {1, 4000-5000} accept")},
    {TRAFFIC_INPUT, false, INPUT("drop", "udp dport vmap {53: drop, 4433: accept}")},
    {TRAFFIC_INPUT, false,
     "set open { type inet_service; elements = {53, 4433 comment vpn}; }\n" INPUT(
         "drop", "udp dport @open accept")},
    {TRAFFIC_INPUT, true,
     "set open { type inet_service; }\n" INPUT("drop", "udp dport @open accept")},
    {TRAFFIC_INPUT, false,
     "chain wan { udp dport 4433 accept; }\n"
     "map zones { type ifname: verdict; elements = {eth0: jump wan}; }\n" INPUT(
         "drop", "iifname vmap @zones")},
    {TRAFFIC_INPUT, true,
     "chain public { tcp dport 22 accept; }\n"
     "chain zones { iifname eth0 goto public; goto public; }\n" INPUT("accept",
                                                                      "jump zones; reject")},
    {TRAFFIC_INPUT, false,
     "chain local { fib daddr type local return; drop; }\n" INPUT("accept", "jump local")},
    {TRAFFIC_INPUT, false, FORWARD("drop")},
    {TRAFFIC_FORWARD, true, FORWARD("ct state established,related accept")},
    {TRAFFIC_FORWARD, true, FORWARD("iifname wg0 accept; ip saddr 10.8.0.0/24 accept")},
    {TRAFFIC_FORWARD, false, FORWARD("iifname \"dtlsvpn*\" oifname eth0 accept")},
    {TRAFFIC_FORWARD, false, FORWARD("ip saddr 10.0.0.0/8 accept")},
    {TRAFFIC_FORWARD, false, FORWARD("oifname eth0 accept")},
    {TRAFFIC_FORWARD, true, FORWARD("oifname docker0 accept")},
    {TRAFFIC_FORWARD, true, FORWARD("iifname docker0 oifname eth0 accept")},
    {TRAFFIC_REPLY, true, FORWARD("iifname dtlsvpn0 accept")},
    {TRAFFIC_REPLY, false, FORWARD("iifname eth0 ct state established,related accept")},
    {TRAFFIC_REPLY, false, FORWARD("ip daddr 10.77.0.0/16 accept")},
};

static const struct {
    bool dropped;
    const char *table;
} tcp_cases[] = {
    {false, INPUT("accept", "udp dport != 53 drop")},
    {false, INPUT("drop", "tcp dport {22, 4433} accept")},
    {false, INPUT("drop", "tcp flags != syn ct state new drop; meta l4proto tcp accept")},
    {true, INPUT("drop", "udp dport 4433 accept; ip protocol udp accept; tcp dport 22 accept")},
    {true, INPUT("accept", "tcp dport != 22 reject with tcp reset")},
};

/* Returns the remedy, which is empty if the traffic passes. */
static const char *judge_over(enum transport transport, const char *name, const char *table,
                              enum traffic_direction direction)
{
    static char text[1024];
    struct error error;
    snprintf(text, sizeof text, "table %s {\n%s}\n", name, table);
    ck_assert_msg(nftables_run(text, &error), "%s", error.message);
    json_t *ruleset = ruleset_list_filters(&error);
    ck_assert_msg(ruleset, "%s", error.message);
    struct traffic traffic = {direction,
                              4,
                              4433,
                              "dtlsvpn0",
                              prefix_from("10.77.0.1/16"),
                              transport,
                              &(struct exit_links){{"eth0"}, 1}};
    const json_t *chain = firewall_check_find_drop(ruleset, &traffic);
    text[0] = '\0';
    FILE *out = fmemopen(text, sizeof text, "w");
    if (chain)
        firewall_check_write_remedy(ruleset, chain, &traffic, out);
    fclose(out);
    json_decref(ruleset);
    return text;
}

static const char *judge(const char *name, const char *table, enum traffic_direction direction)
{
    return judge_over(TRANSPORT_UDP, name, table, direction);
}

START_TEST(tcp_port_is_judged_by_the_rules_for_tcp)
{
    ck_assert_str_eq(judge_over(TRANSPORT_TCP, "inet mine", tcp_cases[_i].table, TRAFFIC_INPUT),
                     tcp_cases[_i].dropped ? "nft insert rule inet mine in tcp dport 4433 accept"
                                           : "");
}
END_TEST

START_TEST(firewall_is_judged_rightly)
{
    const char *remedy = judge("inet mine", cases[_i].table, cases[_i].direction);
    ck_assert_msg((remedy[0] != '\0') == cases[_i].dropped, "%s", cases[_i].table);
}
END_TEST

START_TEST(other_ip_versions_table_is_no_obstacle)
{
    ck_assert_str_eq(judge("ip6 mine", INPUT("drop", "counter"), TRAFFIC_INPUT), "");
}
END_TEST

START_TEST(accept_in_one_table_does_not_undo_a_drop_in_another)
{
    ck_assert_str_eq(judge("inet mine", INPUT("drop", "udp dport 4433 accept"), TRAFFIC_INPUT), "");
    ck_assert_str_eq(judge("ip filter",
                           "chain INPUT { type filter hook input priority 0; policy drop; }\n",
                           TRAFFIC_INPUT),
                     "iptables -I INPUT -p udp --dport 4433 -j ACCEPT");
}
END_TEST

START_TEST(firewalld_is_told_in_its_own_words)
{
    ck_assert_str_eq(judge("inet firewalld", INPUT("accept", "reject"), TRAFFIC_INPUT),
                     "firewall-cmd --permanent --add-port=4433/udp && firewall-cmd --reload");
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_loop_test(tests, firewall_is_judged_rightly, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, tcp_port_is_judged_by_the_rules_for_tcp, 0, COUNT_OF(tcp_cases));
    tcase_add_test(tests, other_ip_versions_table_is_no_obstacle);
    tcase_add_test(tests, accept_in_one_table_does_not_undo_a_drop_in_another);
    tcase_add_test(tests, firewalld_is_told_in_its_own_words);
}
