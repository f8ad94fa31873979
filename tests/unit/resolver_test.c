/* Look-ups with a private /etc, and a name server of the test's own on loopback. */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/dtls/entropy.h"
#include "dtlsvpn/host/dns/resolver.h"

#include <arpa/nameser.h>
#include <ev.h>
#include <stdio.h>
#include <sys/stat.h>

static struct ev_loop *loop;
static ev_io name_server;
static struct lookup_sockets sockets;

/* How the name server behaves. */
static struct behaviour {
    unsigned records; /* of each version; with none, the name does not exist */
    unsigned queries_to_ignore;
    const char *only_name; /* as it is written in a query */
    bool wants_edns;
    bool wrong_id;
    bool lies_once; /* to the first socket that asks */
} behaviour;

static struct lookup_news outcome;
static unsigned calls;

static void write_answer(struct writer *answer, struct reader *query)
{
    uint16_t id = read_u16(query);
    read_bytes(query, NS_HFIXEDSZ - 2);
    const uint8_t *question = query->next;
    while (read_vector(query, 1).size > 0)
        continue;
    uint16_t type = read_u16(query);
    read_u16(query);

    bool exists =
        behaviour.records > 0 &&
        (!behaviour.only_name || strcmp((const char *)question, behaviour.only_name) == 0);
    bool cut_short = behaviour.wants_edns && query->left == 0;
    unsigned records = exists && !cut_short ? behaviour.records : 0;
    write_number(answer, behaviour.wrong_id ? id ^ 1U : id, 2);
    write_number(answer, (cut_short ? 0x8380U : 0x8180U) | (exists ? 0U : ns_r_nxdomain), 2);
    write_number(answer, 1, 2);
    write_number(answer, records, 2);
    write_number(answer, 0, 4);
    write_bytes(answer, question, (size_t)(query->next - question));
    struct ip_address ip = prefix_from(type == ns_t_a ? "192.0.2.0" : "2001:db8::").ip;
    if (behaviour.lies_once && type == ns_t_a) {
        behaviour.lies_once = false;
        ip = prefix_from("192.168.1.0").ip;
    }
    for (unsigned i = 0; i < records; i++) {
        ip.bytes[ip_size(&ip) - 1]++;
        write_number(answer, 0xc000 | NS_HFIXEDSZ, 2); /* the question's name */
        write_number(answer, type, 2);
        write_number(answer, ns_c_in, 2);
        write_number(answer, 3600, 4);
        write_vector(answer, (struct bytes){ip.bytes, ip_size(&ip)}, 2);
    }
}

static void on_query(struct ev_loop *unused, ev_io *watcher, int events)
{
    (void)unused, (void)events;
    uint8_t in[NS_PACKETSZ];
    uint8_t out[NS_PACKETSZ];
    struct sockaddr_storage client;
    socklen_t client_size = sizeof client;
    ssize_t size =
        recvfrom(watcher->fd, in, sizeof in, 0, (struct sockaddr *)&client, &client_size);
    ck_assert_int_gt(size, 0);
    if (behaviour.queries_to_ignore > 0) {
        behaviour.queries_to_ignore--;
        return;
    }
    struct reader query = reader_of((struct bytes){in, (size_t)size});
    struct writer answer = writer_of(out, sizeof out);
    write_answer(&answer, &query);
    ck_assert(!query.failed && !answer.failed);
    ck_assert(sendto(watcher->fd, out, answer.size, 0, (struct sockaddr *)&client, client_size) >
              0);
}

static void set_up(void)
{
    mount_empty("/etc");
    mount_empty("/run");
    write_text("/etc/resolv.conf", "search example.net\n");
    write_text("/etc/hosts", "");
    loop = ev_loop_new(EVFLAG_AUTO);
    ev_io_init(&name_server, on_query, open_server(4, NS_DEFAULTPORT).fd, EV_READ);
    ev_io_start(loop, &name_server);
    ev_unref(loop); /* so that the loop runs for as long as a look-up has a watcher */
}

static void tear_down(void)
{
    ev_loop_destroy(loop);
}

static void on_news(void *context, const struct lookup_news *news)
{
    ck_assert_ptr_eq(context, &outcome);
    ck_assert(!outcome.last && (news->count == 0) == (news->problem != NULL));
    outcome = *news;
    calls++;
}

static void add_socket(const char *address)
{
    sockets.items[sockets.count++] = open_client("lo", address, NS_DEFAULTPORT).fd;
}

static struct lookup *start(const char *host)
{
    struct search_names names;
    name_sources_search(host, &names);
    add_socket("127.0.0.1");
    calls = 0;
    outcome.last = false;
    struct lookup *lookup =
        lookup_start(loop, &names, &sockets, entropy_source(), on_news, &outcome);
    sockets.count = 0;
    ck_assert(lookup && calls == 0);
    return lookup;
}

static size_t look_up(const char *host)
{
    start(host);
    ev_run(loop, 0);
    ck_assert(outcome.last);
    return outcome.count;
}

static void expect_servers(const struct name_servers *servers, const char *expected)
{
    char text[256] = "";
    for (size_t i = 0; i < servers->count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", i > 0 ? " " : "",
                 ip_text(&servers->items[i]).text);
    ck_assert_str_eq(text, expected);
}

START_TEST(the_hosts_file_is_read_afresh)
{
    struct ip_address addresses[SERVER_ADDRESSES_MAX];
    ck_assert_uint_eq(name_sources_read_hosts("vpn.example.org", addresses), 0);
    write_text("/etc/hosts", "198.51.100.1 vpn.example.org\n198.51.100.1 vpn.example.org\n"
                             "2001:db8::9 other vpn.example.org\n");
    ck_assert_uint_eq(name_sources_read_hosts("vpn.example.org", addresses), 2);
    expect_text(ip_text(&addresses[0]), "198.51.100.1");
}
END_TEST

START_TEST(the_servers_behind_a_stub_are_found)
{
    struct name_servers servers;
    struct prefix pushed = prefix_from("10.77.0.1");
    name_sources_uplink_servers(&pushed, 1, &servers);
    expect_servers(&servers, "127.0.0.1");
    write_text("/etc/resolv.conf", "# nameserver 192.0.2.9\nnameserver\n\nnameserver 127.0.0.53\n");
    name_sources_uplink_servers(&pushed, 1, &servers);
    expect_servers(&servers, "127.0.0.53");

    ck_assert(mkdir("/run/NetworkManager", 0700) == 0);
    write_text("/run/NetworkManager/no-stub-resolv.conf",
               "nameserver 10.77.0.1\nnameserver\t192.168.1.1 # router\nnameserver fe80::1%eth0");
    name_sources_uplink_servers(&pushed, 1, &servers);
    expect_servers(&servers, "192.168.1.1 fe80::1");
    name_sources_host_servers(&servers);
    expect_servers(&servers, "127.0.0.53");
}
END_TEST

START_TEST(search_domains_are_tried_unless_the_name_ends_in_a_dot)
{
    behaviour = (struct behaviour){.records = 1, .only_name = "\3vpn\4east\7example\3net"};
    ck_assert_uint_eq(look_up("vpn.east"), 2);
    ck_assert_uint_eq(look_up("vpn.east."), 0);
    ck_assert_uint_eq(look_up("vpn.east.example.net."), 2);
}
END_TEST

static const struct {
    const char *file, *host, *names;
} searches[] = {
    {"search a.example\tb.example # c.example\n", "vpn", "vpn.a.example vpn.b.example vpn "},
    {"search a.example\ndomain b.example\n", "vpn.east", "vpn.east vpn.east.b.example "},
    {"options rotate ndots:2\nsearch a . b", "vpn.east", "vpn.east.a vpn.east.b vpn.east "},
    {"search .\n#search a\nsearch\n", "vpn", "vpn "},
    {"search a b c d e f g h i\n", "v", "v.a v.b v.c v.d v.e v.f v.g v "},
};

START_TEST(names_are_searched_in_the_order_that_resolv_conf_gives)
{
    struct search_names names;
    char all[128] = "";
    write_text("/etc/resolv.conf", searches[_i].file);
    name_sources_search(searches[_i].host, &names);
    for (size_t i = 0; i < names.count; i++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%.30s ", names.items[i]);
    ck_assert_str_eq(all, searches[_i].names);
}
END_TEST

START_TEST(the_answers_of_all_servers_count_and_none_waits_for_another)
{
    behaviour = (struct behaviour){.records = 1, .lies_once = true};
    add_socket("127.0.0.1");
    add_socket("::1"); /* where nobody listens */
    ck_assert_uint_eq(look_up("vpn.example.org"), 3);
    ck_assert_uint_ge(calls, 2);
}
END_TEST

START_TEST(an_answer_that_is_cut_short_is_asked_for_in_full)
{
    behaviour = (struct behaviour){.records = 1, .wants_edns = true};
    ck_assert_uint_eq(look_up("vpn.example.org"), 2);
}
END_TEST

START_TEST(the_versions_take_turns_up_to_the_limit)
{
    behaviour.records = 12;
    ck_assert_uint_eq(look_up("vpn.example.org"), SERVER_ADDRESSES_MAX);
    for (size_t i = 1; i < outcome.count; i++)
        ck_assert_uint_ne(outcome.addresses[i].version, outcome.addresses[i - 1].version);
}
END_TEST

START_TEST(a_lost_query_is_sent_again)
{
    behaviour = (struct behaviour){.records = 1, .queries_to_ignore = 2};
    ck_assert_uint_eq(look_up("vpn.example.org"), 2);
}
END_TEST

START_TEST(a_failure_comes_with_its_reason)
{
    ck_assert_uint_eq(look_up("vpn.example.org"), 0);
    expect_within(outcome.problem, "not found");
    behaviour = (struct behaviour){.records = 1, .wrong_id = true};
    ck_assert_uint_eq(look_up("vpn.example.org"), 0);
    expect_within(outcome.problem, "Timeout");
    ck_assert_uint_eq(look_up("no..name"), 0);
}
END_TEST

START_TEST(a_cancelled_lookup_never_calls_back)
{
    lookup_cancel(start("vpn.example.org"));
    ev_run(loop, 0);
    ck_assert_uint_eq(calls, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_hosts_file_is_read_afresh);
    tcase_add_test(tests, the_servers_behind_a_stub_are_found);
    tcase_add_test(tests, search_domains_are_tried_unless_the_name_ends_in_a_dot);
    tcase_add_loop_test(tests, names_are_searched_in_the_order_that_resolv_conf_gives, 0,
                        COUNT_OF(searches));
    tcase_add_test(tests, the_answers_of_all_servers_count_and_none_waits_for_another);
    tcase_add_test(tests, an_answer_that_is_cut_short_is_asked_for_in_full);
    tcase_add_test(tests, the_versions_take_turns_up_to_the_limit);
    tcase_add_test(tests, a_lost_query_is_sent_again);
    tcase_add_test(tests, a_failure_comes_with_its_reason);
    tcase_add_test(tests, a_cancelled_lookup_never_calls_back);
}
