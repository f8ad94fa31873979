/* The TUN device, and the packet path against the kernel's own TCP and segmentation. */
#include "namespace.h"
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/host/io/tun.h"
#include "dtlsvpn/packet/coalesce.h"
#include "dtlsvpn/packet/ip.h"
#include "dtlsvpn/packet/segment.h"

#include <errno.h>
#include <netinet/udp.h>

static uint8_t buffer[TUN_BUFFER_SIZE];
static size_t super_packets_read;
static size_t super_packets_written;

static struct tun make_tun(const char *name, bool offloads, const char *address)
{
    struct tun tun;
    struct error error;
    ck_assert_msg(tun_create(&tun, name, offloads, &error), "%s", error.message);
    ck_assert(tun.offloads == offloads);
    ip("link set %s up", tun.name);
    if (address)
        ip("address add %s dev %s", address, tun.name);
    return tun;
}

static void expect_refusal(const char *name, const char *remedy)
{
    struct tun tun;
    struct error error;
    ck_assert(!tun_create(&tun, name, true, &error));
    expect_within(error.message, remedy);
}

START_TEST(devices_without_a_name_take_the_first_free_one)
{
    struct tun first = make_tun("", true, NULL);
    struct tun second = make_tun("", false, NULL);
    ck_assert_str_eq(first.name, "dtlsvpn0");
    ck_assert_str_eq(second.name, "dtlsvpn1");
    ck_assert_uint_eq(second.index, if_nametoindex("dtlsvpn1"));
    close(second.fd);
    ck_assert_uint_eq(if_nametoindex("dtlsvpn1"), 0);
}
END_TEST

START_TEST(each_failure_names_its_remedy)
{
    ip("tuntap add theirs mode tun");
    expect_refusal("theirs", "choose another name");
    expect_refusal("lo", "choose another name");
    expect_refusal("sixteen-letters!", "at most 15 characters");
    expect_refusal("a/b", "without spaces");
    expect_refusal("vpn%d", "without spaces");
    drop_privilege();
    expect_refusal("", "CAP_NET_ADMIN");
}
END_TEST

START_TEST(a_missing_driver_names_its_remedy)
{
    mount_empty("/dev/net");
    expect_refusal("", "modprobe tun");
}
END_TEST

START_TEST(a_deleted_device_is_told_from_an_empty_one)
{
    struct tun tun;
    struct error error;
    struct bytes packet;
    struct offload offload;
    ck_assert(tun_create(&tun, "vpn", true, &error));
    ck_assert_int_eq(tun_read(&tun, buffer, &packet, &offload), TUN_EMPTY);
    ip("link delete vpn");
    ck_assert_int_eq(tun_read(&tun, buffer, &packet, &offload), TUN_GONE);
}
END_TEST

static void write_to_tun(void *tun, const struct offload *offload, const struct iovec *parts,
                         size_t count)
{
    ck_assert(tun_write(tun, offload, parts, count));
    super_packets_written += offload->segment_size != 0;
}

/* Carries what is waiting from one device to another, in segments as a tunnel does. */
static void relay(const struct tun *from, struct tun *to)
{
    static uint8_t segments[2 * TUN_BUFFER_SIZE];
    struct coalescer *coalescer = coalescer_new(to->udp_offloads ? MERGE_TCP_AND_UDP
                                                : to->offloads   ? MERGE_TCP
                                                                 : MERGE_NOTHING,
                                                write_to_tun, to);
    struct bytes packet;
    struct offload offload;
    while (tun_read(from, buffer, &packet, &offload) == TUN_PACKET) {
        struct ip_ends ends;
        struct segmenter segmenter;
        ck_assert(ip_read_ends(packet, &ends) && segmenter_start(&segmenter, packet, &offload));
        super_packets_read += offload.segment_size != 0;
        for (struct span next = {segments, 0}; (next.size = segmenter_next_size(&segmenter)) > 0;
             next.data += next.size) {
            segmenter_write(&segmenter, next.data);
            coalescer_add(coalescer, next);
        }
        coalescer_flush(coalescer);
    }
    coalescer_free(coalescer);
}

/* Connects a socket on each side to the other's port at once. Even TCP then needs no listener. */
static int open_socket(int type, const char *local, const char *remote)
{
    struct endpoint ends[] = {endpoint_from(local, 5001), endpoint_from(remote, 5001)};
    struct sockaddr_storage address;
    int fd = socket(ip_family(&ends[0].ip), type | SOCK_NONBLOCK, 0);
    socklen_t size = endpoint_to_sockaddr(&ends[0], &address);
    ck_assert(bind(fd, (struct sockaddr *)&address, size) == 0);
    endpoint_to_sockaddr(&ends[1], &address);
    ck_assert(connect(fd, (struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS);
    return fd;
}

static struct tun make_end(enum side side, bool offloads, const char *local, const char *remote,
                           int type, int *fd)
{
    namespace_enter(side);
    struct tun tun = make_tun("", offloads, local);
    ip("route add %s dev %s", remote, tun.name);
    await_address(local);
    *fd = open_socket(type, local, remote);
    return tun;
}

/* Where the receiver has no offloads, its kernel checks each checksum that we made. */
START_TEST(a_tcp_stream_crosses_with_and_without_offloads_on_either_side)
{
    static uint8_t sent[2 << 20];
    static uint8_t received[sizeof sent];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (uint8_t)sample_draw(&seed, 256);
    const char *first = _i & 1 ? "2001:db8::1" : "192.0.2.1";
    const char *second = _i & 1 ? "2001:db8::2" : "192.0.2.2";
    int sender;
    int receiver;
    struct tun here = make_end(HERE, _i & 2, first, second, SOCK_STREAM, &sender);
    struct tun there = make_end(THERE, _i & 4, second, first, SOCK_STREAM, &receiver);

    size_t sent_size = 0;
    size_t received_size = 0;
    for (int tries = 0; received_size < sizeof sent; be_patient(&tries)) {
        ssize_t size = send(sender, sent + sent_size, sizeof sent - sent_size, 0);
        sent_size += (size_t)MAX(size, 0);
        relay(&here, &there);
        size = recv(receiver, received + received_size, sizeof received - received_size, 0);
        received_size += (size_t)MAX(size, 0);
        relay(&there, &here);
    }
    ck_assert(memcmp(sent, received, sizeof sent) == 0);
    ck_assert((super_packets_read > 0) == here.offloads);
    ck_assert((super_packets_written > 0) == (here.offloads && there.offloads));
}
END_TEST

START_TEST(udp_datagrams_keep_their_bounds_with_and_without_offloads_on_either_side)
{
    enum { EACH = 1201 };
    static uint8_t sent[20 * EACH + 77];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (uint8_t)sample_draw(&seed, 256);
    const char *first = _i & 1 ? "2001:db8::1" : "192.0.2.1";
    const char *second = _i & 1 ? "2001:db8::2" : "192.0.2.2";
    int sender;
    int receiver;
    struct tun here = make_end(HERE, _i & 2, first, second, SOCK_DGRAM, &sender);
    struct tun there = make_end(THERE, _i & 4, second, first, SOCK_DGRAM, &receiver);

    ck_assert(setsockopt(sender, SOL_UDP, UDP_SEGMENT, &(int){EACH}, sizeof(int)) == 0);
    if (send(sender, sent, sizeof sent, 0) < 0) {
        /* An older kernel segments only for a device that computes checksums. */
        ck_assert(errno == EIO && !here.offloads);
        ck_assert(setsockopt(sender, SOL_UDP, UDP_SEGMENT, &(int){0}, sizeof(int)) == 0);
        for (size_t offset = 0; offset < sizeof sent; offset += EACH)
            ck_assert(send(sender, sent + offset, MIN(sizeof sent - offset, (size_t)EACH), 0) > 0);
    }
    int tries = 0;
    for (size_t offset = 0; offset < sizeof sent; offset += EACH) {
        uint8_t datagram[2 * EACH];
        ssize_t size;
        for (; (size = recv(receiver, datagram, sizeof datagram, 0)) < 0; be_patient(&tries))
            relay(&here, &there);
        ck_assert_uint_eq((size_t)size, MIN(sizeof sent - offset, (size_t)EACH));
        ck_assert(memcmp(datagram, sent + offset, (size_t)size) == 0);
    }
    ck_assert((super_packets_read > 0) == here.udp_offloads);
    ck_assert((super_packets_written > 0) == (here.udp_offloads && there.udp_offloads));
}
END_TEST

static void expect_forwarded(const struct tun *tun, struct shape shape)
{
    static struct sample expected;
    shape.hops = 1;
    sample_build(&expected, &shape);
    struct bytes packet;
    struct offload offload;
    do {
        await_readable(tun->fd);
        ck_assert_int_eq(tun_read(tun, buffer, &packet, &offload), TUN_PACKET);
    } while (packet.size != expected.size); /* past the kernel's own multicast reports */
    ck_assert(memcmp(packet.data, expected.data, expected.size) == 0);
}

START_TEST(the_kernel_cuts_the_largest_merged_packet_into_the_same_segments)
{
    static struct sample segments[COALESCE_PARTS_MAX];
    const size_t segment_size = 1024;
    struct shape whole = {.version = _i == 0 ? 4 : 6, .flags = PSH};
    whole.payload = COALESCE_SIZE_MAX - (_i == 0 ? 40 : 60);
    write_text("/proc/sys/net/ipv4/ip_forward", "1");
    write_text("/proc/sys/net/ipv6/conf/all/forwarding", "1");
    struct tun in = make_tun("in", true, _i == 0 ? "192.0.2.1/24" : "2001:db8:1::1/64");
    struct tun out = make_tun("out", false, _i == 0 ? "198.51.100.1/24" : "2001:db8:2::1/64");

    struct coalescer *coalescer = coalescer_new(MERGE_TCP_AND_UDP, write_to_tun, &in);
    for (size_t i = 0; i < COUNT_OF(segments); i++) {
        struct shape shape = shape_of_segment(&whole, segment_size, i);
        sample_build(&segments[i], &shape);
        ck_assert_uint_eq(super_packets_written, 0);
        coalescer_add(coalescer, (struct span){segments[i].data, segments[i].size});
    }
    coalescer_flush(coalescer);
    coalescer_free(coalescer);
    ck_assert_uint_eq(super_packets_written, 1);
    for (size_t i = 0; i < COUNT_OF(segments); i++)
        expect_forwarded(&out, shape_of_segment(&whole, segment_size, i));
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    namespace_require_tun();
    tcase_add_test(tests, devices_without_a_name_take_the_first_free_one);
    tcase_add_test(tests, each_failure_names_its_remedy);
    tcase_add_test(tests, a_missing_driver_names_its_remedy);
    tcase_add_test(tests, a_deleted_device_is_told_from_an_empty_one);
    tcase_add_loop_test(tests, a_tcp_stream_crosses_with_and_without_offloads_on_either_side, 0, 8);
    tcase_add_loop_test(
        tests, udp_datagrams_keep_their_bounds_with_and_without_offloads_on_either_side, 0, 8);
    tcase_add_loop_test(tests, the_kernel_cuts_the_largest_merged_packet_into_the_same_segments, 0,
                        2);
}
