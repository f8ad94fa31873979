/* Look-ups with a private /etc, and a name server of the test's own on loopback. */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/host/resolver.h"

#include <arpa/nameser.h>
#include <ev.h>

static struct ev_loop *loop;
static ev_io name_server;

/* How the name server behaves. */
static struct behaviour {
    unsigned records; /* of each version; with none, the name does not exist */
    unsigned queries_to_ignore;
} behaviour;

static struct outcome {
    unsigned calls;
    size_t count;
    struct ip_address addresses[SERVER_ADDRESSES_MAX];
    const char *problem;
} outcome;

static void write_answer(struct writer *answer, struct reader *query)
{
    uint16_t id = read_u16(query);
    read_bytes(query, NS_HFIXEDSZ - 2);
    const uint8_t *question = query->next;
    while (read_vector(query, 1).size > 0)
        continue;
    uint16_t type = read_u16(query);
    read_u16(query);

    write_number(answer, id, 2);
    write_number(answer, 0x8180 | (behaviour.records > 0 ? ns_r_noerror : ns_r_nxdomain), 2);
    write_number(answer, 1, 2);
    write_number(answer, behaviour.records, 2);
    write_number(answer, 0, 4);
    write_bytes(answer, question, (size_t)(query->next - question));
    struct ip_address ip = prefix_from(type == ns_t_a ? "192.0.2.0" : "2001:db8::").ip;
    for (unsigned i = 0; i < behaviour.records; i++) {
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
    write_text("/etc/resolv.conf", "nameserver 127.0.0.1\n");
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

static void on_done(void *context, const struct ip_address *addresses, size_t count,
                    const char *problem)
{
    ck_assert_ptr_eq(context, &outcome);
    ck_assert(count <= SERVER_ADDRESSES_MAX && (count == 0) == (problem != NULL));
    outcome = (struct outcome){outcome.calls + 1, count, .problem = problem};
    memcpy(outcome.addresses, addresses, count * sizeof *addresses);
}

static size_t look_up(const char *host)
{
    outcome.calls = 0;
    ck_assert_ptr_nonnull(lookup_start(loop, host, on_done, &outcome));
    ck_assert_uint_eq(outcome.calls, 0);
    ev_run(loop, 0);
    ck_assert_uint_eq(outcome.calls, 1);
    return outcome.count;
}

START_TEST(an_address_stands_for_itself)
{
    const char *address = _i == 0 ? "192.0.2.9" : "2001:db8::9";
    ck_assert_uint_eq(look_up(address), 1);
    expect_text(ip_text(&outcome.addresses[0]), address);
}
END_TEST

START_TEST(the_hosts_file_comes_first_and_is_read_afresh)
{
    behaviour.records = 1;
    ck_assert_uint_eq(look_up("vpn.example.org"), 2);
    write_text("/etc/hosts", "198.51.100.1 vpn.example.org\n198.51.100.1 vpn.example.org\n");
    ck_assert_uint_eq(look_up("vpn.example.org"), 1);
    expect_text(ip_text(&outcome.addresses[0]), "198.51.100.1");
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
    behaviour.queries_to_ignore = 1000;
    ck_assert_uint_eq(look_up("vpn.example.org"), 0);
    expect_within(outcome.problem, "Timeout");
    ck_assert_uint_eq(look_up("no..name"), 0);
}
END_TEST

START_TEST(a_cancelled_lookup_never_calls_back)
{
    lookup_cancel(lookup_start(loop, _i == 0 ? "192.0.2.9" : "vpn.example.org", on_done, &outcome));
    ev_run(loop, 0);
    ck_assert_uint_eq(outcome.calls, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, an_address_stands_for_itself, 0, 2);
    tcase_add_test(tests, the_hosts_file_comes_first_and_is_read_afresh);
    tcase_add_test(tests, the_versions_take_turns_up_to_the_limit);
    tcase_add_test(tests, a_lost_query_is_sent_again);
    tcase_add_test(tests, a_failure_comes_with_its_reason);
    tcase_add_loop_test(tests, a_cancelled_lookup_never_calls_back, 0, 2);
}
