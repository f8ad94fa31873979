/* Finding the datagram in frames of each link type, whole, cut and malformed. */
#include "trace/frame.h"

#include "literals.h"
#include "trace_packets.h"

#include <pcap/dlt.h>
#include <stdlib.h>

enum { FRAME_MAX = 256 };

static const struct bytes payload = {(const uint8_t *)"sixteen letters!", 16};

/* A link header is zeros, any VLAN tags, the packet's type, and more zeros. */
static const struct link {
    int type;
    size_t before, after;
    uint16_t tags[3];
} links[] = {
    {DLT_RAW, 0, 0, {0}},
    {DLT_EN10MB, 12, 0, {0}},
    {DLT_EN10MB, 12, 0, {0x8100}},
    {DLT_EN10MB, 12, 0, {0x88a8, 0x8100}},
    {DLT_EN10MB, 12, 0, {0x9100, 0x8100, 0x8100}},
    {DLT_LINUX_SLL, 14, 0, {0}},
    {DLT_LINUX_SLL, 14, 0, {0x8100}},
    {DLT_LINUX_SLL2, 0, 18, {0}},
};

static struct endpoint client_of(int version)
{
    return endpoint_from(version == 4 ? "192.0.2.7" : "2001:db8::7", 40000);
}

static struct endpoint server_of(int version)
{
    return endpoint_from(version == 4 ? "203.0.113.1" : "2001:db8::1", 4433);
}

/* `memory` is zeroed. */
static struct bytes frame_of(uint8_t memory[FRAME_MAX], const struct link *link, int version)
{
    struct writer writer = writer_of(memory, FRAME_MAX);
    write_room(&writer, link->before);
    for (size_t i = 0; i < COUNT_OF(link->tags) && link->tags[i] != 0; i++)
        write_number(&writer, (uint32_t)link->tags[i] << 16 | 7, 4);
    if (link->type != DLT_RAW)
        write_number(&writer, version == 4 ? 0x0800 : 0x86dd, 2);
    write_room(&writer, link->after);
    struct endpoint client = client_of(version);
    struct endpoint server = server_of(version);
    write_udp_packet(&writer, &client, &server, payload);
    return (struct bytes){memory, writer.size};
}

START_TEST(every_link_type_gives_the_datagram_without_its_padding)
{
    const struct link *link = &links[_i / 2];
    int version = _i % 2 ? 6 : 4;
    uint8_t memory[FRAME_MAX] = {0};
    struct bytes frame = frame_of(memory, link, version);
    frame.size += 4;

    struct datagram datagram;
    ck_assert(frame_link_is_known(link->type));
    ck_assert_int_eq(frame_read(link->type, frame, &datagram), FRAME_DATAGRAM);
    struct endpoint ends[] = {client_of(version), server_of(version)};
    ck_assert(endpoint_equal(&datagram.source, &ends[0]));
    ck_assert(endpoint_equal(&datagram.destination, &ends[1]));
    ck_assert_uint_eq(datagram.header_size, version == 4 ? 28 : 48);
    ck_assert_uint_eq(datagram.captured.size, payload.size);
    ck_assert_mem_eq(datagram.captured.data, payload.data, payload.size);
    ck_assert(!datagram.fragmented && !datagram.may_fragment);
}
END_TEST

START_TEST(a_frame_cut_anywhere_gives_what_it_holds)
{
    const struct link *link = &links[_i / 2];
    uint8_t memory[FRAME_MAX] = {0};
    struct bytes frame = frame_of(memory, link, _i % 2 ? 6 : 4);
    size_t headers = frame.size - payload.size;
    for (size_t size = 1; size < frame.size; size++) {
        uint8_t *copy = malloc(size); /* so that a sanitizer sees a read beyond it */
        memcpy(copy, memory, size);
        struct datagram datagram;
        enum frame_kind kind = frame_read(link->type, (struct bytes){copy, size}, &datagram);
        free(copy);
        ck_assert_int_eq(kind, size < headers ? FRAME_OTHER : FRAME_DATAGRAM);
        if (kind == FRAME_DATAGRAM)
            ck_assert(datagram.size == payload.size && datagram.captured.size == size - headers);
    }
}
END_TEST

/* A packet that holds only half of the payload. */
static enum frame_kind read_half(int version, uint16_t place, struct datagram *datagram)
{
    uint8_t memory[FRAME_MAX] = {0};
    struct writer writer = writer_of(memory, sizeof memory);
    struct endpoint client = client_of(version);
    struct endpoint server = server_of(version);
    size_t carried = UDP_HEADER_SIZE + payload.size / 2;
    if (version == 4) {
        write_ip_header(&writer, &client, &server, IPPROTO_UDP, carried, place);
    } else {
        write_ip_header(&writer, &client, &server, IPPROTO_DSTOPTS, 16 + carried, 0);
        write_number(&writer, (uint64_t)IPPROTO_FRAGMENT << 56, 8);
        write_number(&writer, (uint64_t)IPPROTO_UDP << 56 | (uint64_t)place << 32, 8);
    }
    write_udp(&writer, &client, &server, payload);
    enum frame_kind kind = frame_read(DLT_RAW, writer_bytes(&writer), datagram);
    datagram->captured.data = NULL;
    return kind;
}

START_TEST(fragments_are_recognised)
{
    int version = _i ? 6 : 4;
    struct datagram datagram;
    ck_assert_int_eq(read_half(version, version == 4 ? IP_MF : 1, &datagram), FRAME_DATAGRAM);
    ck_assert(datagram.fragmented && datagram.may_fragment == (version == 4));
    ck_assert(datagram.size == payload.size && datagram.captured.size == payload.size / 2);
    ck_assert_int_eq(read_half(version, 0x00b8, &datagram), FRAME_LATER_FRAGMENT);
}
END_TEST

START_TEST(a_datagram_longer_than_its_whole_packet_is_passed_over)
{
    struct datagram datagram;
    ck_assert_int_eq(read_half(_i ? 6 : 4, 0, &datagram), FRAME_OTHER);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_link_type_gives_the_datagram_without_its_padding, 0,
                        2 * COUNT_OF(links));
    tcase_add_loop_test(tests, a_frame_cut_anywhere_gives_what_it_holds, 0, 2 * COUNT_OF(links));
    tcase_add_loop_test(tests, fragments_are_recognised, 0, 2);
    tcase_add_loop_test(tests, a_datagram_longer_than_its_whole_packet_is_passed_over, 0, 2);
}
