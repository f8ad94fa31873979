/* Batched UDP, between a client here and a server there. */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/base/libc.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/syscall.h>

enum { PORT = 4433 };

static struct udp_inbox *inbox;
static uint8_t payload[GSO_BATCH_SIZE_MAX];
static int offloaded_sends;
static bool device_cannot_offload;

static bool is_offloaded(struct msghdr *message)
{
    for (struct cmsghdr *each = CMSG_FIRSTHDR(message); each; each = cmsg_next(message, each))
        if (each->cmsg_level == IPPROTO_UDP)
            return true;
    return false;
}

/* Stands in front of libc's, because since Linux 6.11 no virtual device gives EIO. */
int send_messages(int fd, struct mmsghdr *messages, unsigned count, int flags) __asm__("sendmmsg");

int send_messages(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    offloaded_sends += is_offloaded(&messages[0].msg_hdr);
    if (device_cannot_offload && is_offloaded(&messages[0].msg_hdr)) {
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

static struct gso_batch batch_of(size_t size, size_t datagram_size)
{
    return (struct gso_batch){.bytes = {payload, size}, .datagram_size = datagram_size};
}

struct arrival {
    struct flow flow;
    size_t batches;
};

/* Receives exactly the datagrams of `batches`, in their order, however they are grouped. */
static struct arrival expect_batches(const struct udp_socket *udp, const struct gso_batch *batches,
                                     size_t count)
{
    struct arrival arrival = {0};
    size_t next = 0;
    for (const struct gso_batch *expected = batches; expected < batches + count;) {
        await_readable(udp->fd);
        struct udp_received received = udp_receive(udp, inbox);
        for (const struct gso_batch *batch = received.batches;
             batch < received.batches + received.count; batch++) {
            arrival = (struct arrival){batch->flow, arrival.batches + 1};
            for (size_t i = 0; i < gso_batch_length(batch); i++) {
                ck_assert(expected < batches + count);
                struct span wanted = gso_batch_datagram(expected, next);
                ck_assert_uint_eq(gso_batch_datagram(batch, i).size, wanted.size);
                ck_assert(memcmp(gso_batch_datagram(batch, i).data, wanted.data, wanted.size) == 0);
                next = (next + 1) % gso_batch_length(expected);
                expected += next == 0;
            }
        }
    }
    return arrival;
}

static struct arrival pass(struct udp_socket *from, const struct udp_socket *to,
                           const struct gso_batch *batches, size_t count)
{
    ck_assert_uint_eq(udp_send(from, batches, count), 0);
    return expect_batches(to, batches, count);
}

START_TEST(the_server_answers_from_the_address_that_was_dialled)
{
    const char *connected_at_all = (const char *[]){"192.0.2.3", "2001:db8::3", "fe80::3"}[_i];
    struct udp_socket client = open_client("eth0", connected_at_all, PORT);
    struct udp_socket server = open_server_there(client.local.ip.version);
    struct gso_batch batch = batch_of(2500, 1000);
    batch.flow = pass(&client, &server, &batch, 1).flow;
    expect_text(ip_text(&batch.flow.local.ip), connected_at_all);
    ck_assert(endpoint_equal(&batch.flow.remote, &client.local));
    ck_assert(batch.flow.local.port == PORT && batch.flow.socket == server.id);
    ck_assert((batch.flow.scope != 0) == (_i == 2));

    struct flow back = pass(&server, &client, &batch, 1).flow;
    ck_assert(endpoint_equal(&back.remote, &batch.flow.local));
    ck_assert(endpoint_equal(&back.local, &client.local));
}
END_TEST

START_TEST(the_largest_batch_stays_whole_only_with_both_offloads)
{
    struct udp_socket client = open_client("eth0", _i & 1 ? "2001:db8::2" : "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(client.local.ip.version);
    bool gso = _i & 2;
    bool gro = _i & 4;
    udp_adopt(&client, client.fd, 1, gso, false);
    udp_adopt(&server, server.fd, 2, false, gro);
    struct gso_batch batch = batch_of(100, 100);
    pass(&client, &server, &batch, 1); /* resolves the neighbour, whose queue is short */
    batch = batch_of((size_t)GSO_BATCH_DATAGRAMS_MAX * 1000, 1000);
    ck_assert_uint_eq(pass(&client, &server, &batch, 1).batches,
                      gso && gro ? 1 : GSO_BATCH_DATAGRAMS_MAX);
}
END_TEST

START_TEST(more_batches_than_one_call_takes_keep_their_order)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct gso_batch batches[70];
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        batches[i] = batch_of(2 * i + 1, i + 1);
    client.gso = _i;
    pass(&client, &server, batches, COUNT_OF(batches));
    struct udp_received received = udp_receive(&server, inbox);
    ck_assert(received.count == 0 && !received.more && !received.refused);
}
END_TEST

START_TEST(an_empty_datagram_is_a_batch_of_one)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct gso_batch batch = batch_of(0, 0);
    ck_assert_uint_eq(pass(&client, &server, &batch, 1).batches, 1);
}
END_TEST

START_TEST(datagrams_over_the_mtu_become_a_hint_and_offloading_stays_on)
{
    struct udp_socket client = open_client("eth0", _i == 0 ? "192.0.2.2" : "2001:db8::2", PORT);
    struct udp_socket server = open_server_there(client.local.ip.version);
    const struct gso_batch batches[] = {batch_of(200, 100), batch_of(6000, 2000),
                                        batch_of(300, 100)};
    ck_assert_uint_eq(udp_send(&client, batches, 3), 3);
    ck_assert_uint_eq(
        expect_batches(&server, (struct gso_batch[]){batches[0], batches[2]}, 2).batches, 2);
    struct udp_received received = udp_receive(&client, inbox);
    ck_assert_uint_gt(received.too_big_count, 0);
    ck_assert_uint_eq(received.too_big[0].mtu, 1500);
    ck_assert(client.gso);
}
END_TEST

START_TEST(eio_turns_offloading_off_with_one_line_and_no_loss)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    const struct gso_batch batches[] = {batch_of(250, 100), batch_of(400, 200)};
    struct captured_log log;
    device_cannot_offload = true;
    capture_start(&log);
    pass(&client, &server, batches, 2);
    offloaded_sends = 0;
    pass(&client, &server, batches, 2);
    ck_assert_uint_eq(capture_stop(&log), 1);
    ck_assert_int_eq(offloaded_sends, 0);
    udp_close(&client);
}
END_TEST

START_TEST(eio_on_one_path_leaves_offloading_on_for_the_others)
{
    struct udp_socket clients[] = {open_client("eth0", "192.0.2.2", PORT),
                                   open_client("eth0", "192.0.2.2", PORT)};
    struct udp_socket server = open_server_there(4);
    struct gso_batch batches[] = {batch_of(300, 100), batch_of(300, 100)};
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        batches[i].flow = pass(&clients[i], &server, &batches[i], 1).flow;
    device_cannot_offload = true;
    pass(&server, &clients[0], &batches[0], 1);
    device_cannot_offload = false;
    offloaded_sends = 0;
    ck_assert_uint_eq(udp_send(&server, batches, 2), 0);
    ck_assert_int_eq(offloaded_sends, 1);
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        expect_batches(&clients[i], &batches[i], 1);
    udp_close(&server);
}
END_TEST

START_TEST(a_batch_that_cannot_be_sent_is_counted_and_takes_no_other_along)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct gso_batch batches[] = {batch_of(200, 100), batch_of(300, 100), batch_of(50, 50)};
    batches[0].flow = batches[1].flow = batches[2].flow = pass(&client, &server, batches, 1).flow;
    batches[1].flow.local = endpoint_from("192.0.2.99", PORT); /* not, or no longer, the server's */
    server.gso = _i;
    ck_assert_uint_eq(udp_send(&server, batches, 3), 3);
    ck_assert(server.gso == _i);
    batches[1] = batches[2];
    expect_batches(&client, batches, 2);
}
END_TEST

/* Sends to the closed port, and waits until the ICMP error is pending. */
static void provoke_refusal(struct udp_socket *client)
{
    struct gso_batch batch = batch_of(10, 10);
    ck_assert_uint_eq(udp_send(client, &batch, 1), 0);
    for (int tries = 0; !has_pending_error(client->fd);)
        be_patient(&tries);
}

START_TEST(a_pending_icmp_error_loses_no_datagram)
{
    struct udp_socket client = open_client("eth0", _i == 0 ? "192.0.2.2" : "2001:db8::2", PORT);
    provoke_refusal(&client);
    struct udp_socket server = open_server_there(client.local.ip.version);
    struct gso_batch batch = batch_of(200, 100);
    pass(&client, &server, &batch, 1);
}
END_TEST

START_TEST(a_pending_icmp_error_is_reported_along_with_what_has_arrived)
{
    struct udp_socket client = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket server = open_server_there(4);
    struct gso_batch batch = batch_of(100, 100);
    batch.flow = pass(&client, &server, &batch, 1).flow;
    ck_assert_uint_eq(udp_send(&server, &batch, 1), 0);
    await_readable(client.fd);
    close(server.fd);
    provoke_refusal(&client);
    struct udp_received received = udp_receive(&client, inbox);
    ck_assert(received.refused && received.count == 1);
    ck_assert(!udp_receive(&client, inbox).refused);
}
END_TEST

START_TEST(sockets_on_different_interfaces_and_addresses_never_share_a_port)
{
    write_text("/proc/sys/net/ipv4/ip_local_port_range", "40000 40001");
    struct udp_socket first = open_client("eth0", "192.0.2.2", PORT);
    struct udp_socket second = open_client("eth0", "192.0.2.2", PORT);
    ck_assert_uint_ne(first.local.port, second.local.port);

    uint16_t port;
    struct ip_address other = prefix_from("127.0.0.1").ip;
    ck_assert(udp_open(if_nametoindex("lo"), 0, &other, &port) < 0 && errno == EADDRINUSE);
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
    tcase_add_loop_test(tests, the_largest_batch_stays_whole_only_with_both_offloads, 0, 8);
    tcase_add_loop_test(tests, more_batches_than_one_call_takes_keep_their_order, 0, 2);
    tcase_add_test(tests, an_empty_datagram_is_a_batch_of_one);
    tcase_add_loop_test(tests, datagrams_over_the_mtu_become_a_hint_and_offloading_stays_on, 0, 2);
    tcase_add_test(tests, eio_turns_offloading_off_with_one_line_and_no_loss);
    tcase_add_test(tests, eio_on_one_path_leaves_offloading_on_for_the_others);
    tcase_add_loop_test(tests, a_batch_that_cannot_be_sent_is_counted_and_takes_no_other_along, 0,
                        2);
    tcase_add_loop_test(tests, a_pending_icmp_error_loses_no_datagram, 0, 2);
    tcase_add_test(tests, a_pending_icmp_error_is_reported_along_with_what_has_arrived);
    tcase_add_test(tests, sockets_on_different_interfaces_and_addresses_never_share_a_port);
    tcase_add_test(tests, a_port_that_cannot_be_had_names_the_remedy);
}
