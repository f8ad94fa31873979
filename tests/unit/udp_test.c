/* Batched UDP, between a client here and a server there. */
#include "namespace.h"
#include "suite.h"

#include <errno.h>
#include <net/if.h>
#include <sys/syscall.h>

enum { PORT = 4433 };

static struct udp_inbox *inbox;
static uint8_t payload[TRAIN_SIZE_MAX];
static bool device_cannot_offload;

/* Stands in front of libc's, because since Linux 6.11 no virtual device gives EIO. It is used only
 * with a client's socket, whose one control message is UDP_SEGMENT. */
int send_messages(int fd, struct mmsghdr *messages, unsigned count, int flags) __asm__("sendmmsg");

int send_messages(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    if (device_cannot_offload && messages[0].msg_hdr.msg_controllen > 0) {
        errno = EIO;
        return -1;
    }
    return (int)syscall(SYS_sendmmsg, fd, messages, count, flags);
}

static void set_up(void)
{
    inbox = udp_inbox_new();
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (uint8_t)(i % 251);
    namespace_link("eth0");
    ip("address add 192.0.2.1/24 dev eth0");
    ip("address add 2001:db8::1/64 dev eth0 nodad");
    namespace_enter(THERE);
    ip("address add 192.0.2.2/24 dev eth0");
    ip("address add 192.0.2.3/24 dev eth0");
    ip("address add 2001:db8::2/64 dev eth0 nodad");
    ip("address add 2001:db8::3/64 dev eth0 nodad preferred_lft 0");
    ip("address add fe80::3/64 dev eth0 nodad");
    await_address("fe80::3 ");
    namespace_enter(HERE);
}

static void tear_down(void)
{
    udp_inbox_free(inbox);
}

static struct udp_socket open_server_there(uint16_t version)
{
    namespace_enter(THERE);
    struct udp_socket server = open_server(version, PORT);
    namespace_enter(HERE);
    return server;
}

static struct train train_of(size_t size, size_t datagram_size)
{
    return (struct train){.bytes = {payload, size}, .datagram_size = datagram_size};
}

struct arrival {
    struct flow flow;
    size_t trains;
};

/* Receives exactly the datagrams of `trains`, in their order, however they are grouped. */
static struct arrival expect_trains(const struct udp_socket *udp, const struct train *trains,
                                    size_t count)
{
    struct arrival arrival = {0};
    size_t next = 0;
    for (const struct train *expected = trains; expected < trains + count;) {
        await_readable(udp->fd);
        struct udp_batch batch = udp_receive(udp, inbox);
        for (const struct train *train = batch.trains; train < batch.trains + batch.count;
             train++) {
            arrival = (struct arrival){train->flow, arrival.trains + 1};
            for (size_t i = 0; i < train_length(train); i++) {
                ck_assert(expected < trains + count);
                struct span wanted = train_datagram(expected, next);
                ck_assert_uint_eq(train_datagram(train, i).size, wanted.size);
                ck_assert(memcmp(train_datagram(train, i).data, wanted.data, wanted.size) == 0);
                next = (next + 1) % train_length(expected);
                expected += next == 0;
            }
        }
    }
    return arrival;
}

static struct arrival pass(struct udp_socket *from, const struct udp_socket *to,
                           const struct train *trains, size_t count)
{
    ck_assert_uint_eq(udp_send(from, trains, count), 0);
    return expect_trains(to, trains, count);
}

START_TEST(the_server_answers_from_the_address_that_was_dialled)
{
    const char *dialled = (const char *[]){"192.0.2.3", "2001:db8::3", "fe80::3"}[_i];
    struct udp_socket client = open_client("eth0", dialled, PORT);
    struct udp_socket server = open_server_there(client.local.ip.version);
    struct train train = train_of(2500, 1000);
    train.flow = pass(&client, &server, &train, 1).flow;
    expect_text(ip_text(&train.flow.local.ip), dialled);
    ck_assert(endpoint_equal(&train.flow.remote, &client.local));
    ck_assert(train.flow.local.port == PORT && train.flow.socket == server.id);
    ck_assert((train.flow.scope != 0) == (_i == 2));

    struct flow back = pass(&server, &client, &train, 1).flow;
    ck_assert(endpoint_equal(&back.remote, &train.flow.local));
    ck_assert(endpoint_equal(&back.local, &client.local));
}
END_TEST

START_TEST(the_largest_train_stays_whole_only_with_both_offloads)
{
    struct udp_socket client = open_client("eth0", _i & 1 ? "2001:db8::2" : "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(client.local.ip.version);
    bool gso = _i & 2;
    bool gro = _i & 4;
    udp_adopt(&client, client.fd, 1, gso, false);
    udp_adopt(&server, server.fd, 2, false, gro);
    struct train train = train_of(100, 100);
    pass(&client, &server, &train, 1); /* resolves the neighbour, whose queue is short */
    train = train_of((size_t)TRAIN_DATAGRAMS_MAX * 1000, 1000);
    ck_assert_uint_eq(pass(&client, &server, &train, 1).trains,
                      gso && gro ? 1 : TRAIN_DATAGRAMS_MAX);
}
END_TEST

START_TEST(more_trains_than_one_call_takes_keep_their_order)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct train trains[70];
    for (size_t i = 0; i < COUNT_OF(trains); i++)
        trains[i] = train_of(2 * i + 1, i + 1);
    client.gso = _i;
    pass(&client, &server, trains, COUNT_OF(trains));
    struct udp_batch batch = udp_receive(&server, inbox);
    ck_assert(batch.count == 0 && !batch.more && !batch.refused);
}
END_TEST

START_TEST(an_empty_datagram_is_a_train_of_one)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct train train = train_of(0, 0);
    ck_assert_uint_eq(pass(&client, &server, &train, 1).trains, 1);
}
END_TEST

START_TEST(datagrams_over_the_mtu_become_a_hint_and_offloading_stays_on)
{
    struct udp_socket client = open_client("eth0", _i == 0 ? "192.0.2.2" : "2001:db8::2", PORT);
    struct udp_socket server = open_server_there(client.local.ip.version);
    const struct train trains[] = {train_of(200, 100), train_of(6000, 2000), train_of(300, 100)};
    ck_assert_uint_eq(udp_send(&client, trains, 3), 3);
    ck_assert_uint_eq(expect_trains(&server, (struct train[]){trains[0], trains[2]}, 2).trains, 2);
    struct udp_batch batch = udp_receive(&client, inbox);
    ck_assert_uint_gt(batch.too_big_count, 0);
    ck_assert_uint_eq(batch.too_big[0].mtu, 1500);
    ck_assert(client.gso);
}
END_TEST

START_TEST(eio_turns_offloading_off_with_one_line_and_no_loss)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    const struct train trains[] = {train_of(250, 100), train_of(400, 200)};
    struct captured_log log;
    device_cannot_offload = true;
    capture_start(&log);
    pass(&client, &server, trains, 2);
    pass(&client, &server, trains, 2);
    ck_assert_uint_eq(capture_stop(&log), 1);
    ck_assert(!client.gso);
}
END_TEST

START_TEST(a_train_that_cannot_be_sent_is_counted_and_takes_no_other_along)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct train trains[] = {train_of(200, 100), train_of(300, 100), train_of(50, 50)};
    trains[0].flow = trains[1].flow = trains[2].flow = pass(&client, &server, trains, 1).flow;
    trains[1].flow.local = endpoint_from("192.0.2.99", PORT); /* not, or no longer, the server's */
    server.gso = _i;
    ck_assert_uint_eq(udp_send(&server, trains, 3), 3);
    ck_assert(server.gso == _i);
    trains[1] = trains[2];
    expect_trains(&client, trains, 2);
}
END_TEST

/* Sends to the closed port, and waits until the ICMP error is pending. */
static void provoke_refusal(struct udp_socket *client)
{
    struct train train = train_of(10, 10);
    ck_assert_uint_eq(udp_send(client, &train, 1), 0);
    for (int tries = 0; !has_pending_error(client->fd);)
        be_patient(&tries);
}

START_TEST(a_pending_icmp_error_loses_no_datagram)
{
    struct udp_socket client = open_client("eth0", _i == 0 ? "192.0.2.2" : "2001:db8::2", PORT);
    provoke_refusal(&client);
    struct udp_socket server = open_server_there(client.local.ip.version);
    struct train train = train_of(200, 100);
    pass(&client, &server, &train, 1);
}
END_TEST

START_TEST(a_pending_icmp_error_is_reported_along_with_what_has_arrived)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct train train = train_of(100, 100);
    train.flow = pass(&client, &server, &train, 1).flow;
    ck_assert_uint_eq(udp_send(&server, &train, 1), 0);
    await_readable(client.fd);
    close(server.fd);
    provoke_refusal(&client);
    struct udp_batch batch = udp_receive(&client, inbox);
    ck_assert(batch.refused && batch.count == 1);
    ck_assert(!udp_receive(&client, inbox).refused);
}
END_TEST

START_TEST(sockets_on_different_interfaces_never_share_a_port)
{
    write_text("/proc/sys/net/ipv4/ip_local_port_range", "40000 40001");
    struct udp_socket first = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket second = open_client("eth0", "192.0.2.2", PORT);
    ck_assert_uint_ne(first.local.port, second.local.port);

    int fd;
    struct error error;
    struct endpoint local;
    struct endpoint remote = endpoint_from("127.0.0.1", PORT);
    ck_assert(!udp_connect(if_nametoindex("lo"), &remote, &fd, &local, &error));
    expect_within(error.message, "127.0.0.1:4433");
}
END_TEST

START_TEST(a_port_that_cannot_be_had_names_the_remedy)
{
    int fd;
    struct error error;
    open_server(6, PORT);
    open_server(4, PORT);
    ck_assert(!udp_listen(4, PORT, &fd, &error));
    expect_within(error.message, "listen on another port");
    drop_privilege();
    ck_assert(!udp_listen(6, 443, &fd, &error));
    expect_within(error.message, "CAP_NET_BIND_SERVICE");
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, the_server_answers_from_the_address_that_was_dialled, 0, 3);
    tcase_add_loop_test(tests, the_largest_train_stays_whole_only_with_both_offloads, 0, 8);
    tcase_add_loop_test(tests, more_trains_than_one_call_takes_keep_their_order, 0, 2);
    tcase_add_test(tests, an_empty_datagram_is_a_train_of_one);
    tcase_add_loop_test(tests, datagrams_over_the_mtu_become_a_hint_and_offloading_stays_on, 0, 2);
    tcase_add_test(tests, eio_turns_offloading_off_with_one_line_and_no_loss);
    tcase_add_loop_test(tests, a_train_that_cannot_be_sent_is_counted_and_takes_no_other_along, 0,
                        2);
    tcase_add_loop_test(tests, a_pending_icmp_error_loses_no_datagram, 0, 2);
    tcase_add_test(tests, a_pending_icmp_error_is_reported_along_with_what_has_arrived);
    tcase_add_test(tests, sockets_on_different_interfaces_never_share_a_port);
    tcase_add_test(tests, a_port_that_cannot_be_had_names_the_remedy);
}
