/* The bytes of doc/protocol.md. Older peers depend on them: none of these may ever change. */
#include "literals.h"

#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/multipath/packet_number.h"
#include "dtlsvpn/path/heartbeat.h"
#include "dtlsvpn/tunnel/message.h"
#include "dtlsvpn/tunnel/settings.h"

#include <openssl/crypto.h>

static uint8_t written[256];

static struct bytes hex(const char *text)
{
    static uint8_t memory[256];
    size_t size;
    ck_assert(OPENSSL_hexstr2buf_ex(memory, sizeof memory, &size, text, ' '));
    return (struct bytes){memory, size};
}

static void expect_written(const struct writer *writer, const char *text)
{
    struct bytes expected = hex(text);
    ck_assert_uint_eq(writer->size, expected.size);
    ck_assert_mem_eq(writer->start, expected.data, expected.size);
}

static const struct {
    struct message message;
    const char *text;
} samples[] = {
    {{MESSAGE_SETTINGS_WANTED, .chunk = {.generation = 0x01020304, .total = 9, .offset = 5}},
     "01 01 0008 01020304 0009 0005"},
    {{MESSAGE_SETTINGS_WANTED, .chunk = {7, 5, 9, .rotating = true, .stored_rotation = 0x01020304}},
     "01 01 000c 00000007 0009 0005 01020304"},
    {{MESSAGE_SETTINGS, .chunk = {7, 5, 9, {(const uint8_t *)"ab", 2}}},
     "02 01 0008 00000007 0009 0005 02 0002 6162"},
    {{MESSAGE_FRAGMENT, .fragment = {7, 9, 5, {(const uint8_t *)"ab", 2}}},
     "04 01 0008 00000007 0009 0005 02 0002 6162"},
    {{MESSAGE_CRL_WANTED, .chunk = {.generation = 7, .total = 0x10009, .offset = 5}},
     "05 01 000c 00000007 00010009 00000005"},
    {{MESSAGE_CRL, .chunk = {7, 0x10005, 0x10009, {(const uint8_t *)"ab", 2}}},
     "06 01 000c 00000007 00010009 00010005 02 0002 6162"},
    {{.type = MESSAGE_REPLACED}, "07 01 0000"},
    {{.type = MESSAGE_LEAVE}, "00 01 0000"},
    {{MESSAGE_ACK, .ack = {.space = 0xc1c2c3c4,
                           .largest = 0xa1a2a3a4a5a6,
                           .largest_arrival = 1,
                           .held = 2,
                           .first_distance = 3,
                           .first_arrival = 4,
                           .run_count = 3,
                           .runs = {5, 0x106, 7}}},
     "08 01 0018 c1c2c3c4 a1a2a3a4a5a6 00000001 00000002 0003 00000004 02 0006 0005 0106 0007"},
    {{MESSAGE_RATE_REPORT, .report = {.rate = 125000, .loss = 0.0003, .saturated = true}},
     "09 01 0007 000003e8 0003 01"},
    {{MESSAGE_RATE_REPORT, .report = {.rate = 1e18, .loss = 1, .lossy = true}},
     "09 01 0007 ffffffff 2710 02"},
    {{MESSAGE_CAPACITY_PROBE, .probe = {.serial = 0x102, .wanted = 400, .padding = 3}},
     "0a 01 0008 0102 0190 00000000 02 0003 000000"},
    {{MESSAGE_CAPACITY_ANSWER, .probe = {.serial = 0x102, .arrival = 0xa1a2a3a4}},
     "0b 01 0008 0102 0000 a1a2a3a4"},
    {{MESSAGE_BOND, .bond = {0x102, MULTIPATH_BOND, 2, {0xa1a2, 3}}},
     "0c 01 0003 0102 01 02 0004 a1a2 0003"},
    {{MESSAGE_BOND_ACK, .bond = {0x102, MULTIPATH_REDUNDANT}}, "0d 01 0003 0102 02"},
    {{MESSAGE_SPACES, .highest_space = 0xa1}, "0e 01 0001 a1"},
    {{MESSAGE_SPACES_ACK, .highest_space = 0xa1}, "0f 01 0001 a1"},
};

START_TEST(each_message_has_its_documented_bytes)
{
    struct writer writer = writer_of(written, sizeof written);
    message_write(&writer, &samples[_i].message);
    expect_written(&writer, samples[_i].text);

    struct message read;
    struct bytes bytes = hex(samples[_i].text);
    ck_assert(message_read(bytes, &read));
    writer = writer_of(written, sizeof written);
    message_write(&writer, &read);
    expect_written(&writer, samples[_i].text);
    ck_assert(!message_read((struct bytes){bytes.data, bytes.size - 1}, &read));
}
END_TEST

START_TEST(what_a_later_version_adds_is_skipped)
{
    struct message message;
    ck_assert(message_read(hex("01 63 0001 ff 01 000a 00000007 0009 0005 ffff"), &message));
    ck_assert(message.chunk.generation == 7 && message.chunk.offset == 5);
    ck_assert(!message_read(hex("10 01 0008 00000007 0009 0005"), &message));
    ck_assert(!message_read(hex("03 01 0008 00000007 0009 0005"), &message)); /* reserved */

    static struct settings settings;
    ck_assert(settings_read(hex("01 0003 0578ff 63 0001 ff 02 0007 040a4d000210ff"), &settings));
    ck_assert_uint_eq(settings.mtu, 1400);

    struct extensions extensions = {0};
    ck_assert(extension_read(&extensions, EXTENSION_TUNNEL, true,
                             hex("09 02 0000000000000005 000006 000007 ffff")));
    ck_assert(extensions.features.tunnel_version == 4 && extensions.features.instance == 5);
    ck_assert_uint_eq(extensions.features.layer_count, 2);
}
END_TEST

START_TEST(excessive_values_are_cut_down)
{
    struct message message;
    ck_assert(message_read(hex("09 01 0007 00000001 ffff fc"), &message));
    ck_assert(message.report.loss == 1 && !message.report.saturated && !message.report.lossy);

    uint8_t memory[MESSAGE_SIZE_MAX] = {0};
    struct writer writer = writer_of(memory, sizeof memory);
    message_write(&writer, &(struct message){MESSAGE_CAPACITY_ANSWER, .probe.padding = UINT16_MAX});
    ck_assert_uint_eq(writer.size, CAPACITY_PROBE_OVERHEAD + 400);

    static const uint8_t runs[200];
    writer = writer_of(memory, sizeof memory);
    message_write(&writer, &(struct message){.type = MESSAGE_ACK});
    field_write(&writer, 2, (struct bytes){runs, sizeof runs});
    ck_assert(message_read(writer_bytes(&writer), &message));
    ck_assert_uint_eq(message.ack.run_count, 63);

    writer = writer_of(memory, sizeof memory);
    message_write(&writer, &(struct message){MESSAGE_BOND, .bond.mode = MULTIPATH_BOND});
    field_write(&writer, 2, (struct bytes){runs, sizeof runs});
    ck_assert(message_read(writer_bytes(&writer), &message));
    ck_assert_uint_eq(message.bond.count, 16);
}
END_TEST

START_TEST(a_bond_of_an_unknown_mode_is_refused)
{
    struct message message;
    ck_assert(message_read(hex("0c 01 0003 0001 02 02 0002 0007"), &message));
    ck_assert(!message_read(hex("0c 01 0003 0001 00 02 0002 0007"), &message));
    ck_assert(!message_read(hex("0c 01 0003 0001 03 02 0002 0007"), &message));
}
END_TEST

START_TEST(the_tunnel_extension_has_its_documented_bytes)
{
    static const char hello[] = "04 03 0102030405060708 0a0b0c 0d0e0f";
    struct extensions client = {
        .layer_count = 3,
        .features = {.instance = 0x0102030405060708,
                     .first_ids = {.to_server = 0x0a0b0c, .to_client = 0x0d0e0f}}};
    struct writer writer = writer_of(written, sizeof written);
    ck_assert(extension_write(&client, EXTENSION_TUNNEL, false, &writer));
    expect_written(&writer, hello);

    struct extensions server = {.layer_count = 3};
    ck_assert(extension_read(&server, EXTENSION_TUNNEL, true, hex(hello)));
    ck_assert_uint_eq(server.features.first_ids.to_server, 0x0a0b0c);
    ck_assert_uint_eq(server.features.first_ids.to_client, 0x0d0e0f);
    writer = writer_of(written, sizeof written);
    ck_assert(extension_write(&server, EXTENSION_TUNNEL, true, &writer));
    expect_written(&writer, "04 03");

    ck_assert(!extension_read(&server, EXTENSION_TUNNEL, true, hex("02 03 0102030405060708")));
    ck_assert(!extension_read(&client, EXTENSION_TUNNEL, false, hex("05 03"))); /* not offered */
}
END_TEST

START_TEST(an_outermost_hello_hides_the_instance_and_the_ids_or_names_version_3)
{
    struct extensions client = {.outermost = true,
                                .layer_count = 1,
                                .clear_instance = 9,
                                .features = {.instance = 5, .first_ids = {6, 7}}};
    struct writer writer = writer_of(written, sizeof written);
    ck_assert(extension_write(&client, EXTENSION_TUNNEL, false, &writer));
    expect_written(&writer, "03 01 0000000000000005 000006 000007");
    ck_assert(!extension_read(&client, EXTENSION_TUNNEL, false, hex("04 01")));

    client.offers_key_exchange = true;
    writer = writer_of(written, sizeof written);
    ck_assert(extension_write(&client, EXTENSION_TUNNEL, false, &writer));
    expect_written(&writer, "04 01 0000000000000009 000000 000000");
    ck_assert(extension_read(&client, EXTENSION_TUNNEL, false, hex("04 01")));
}
END_TEST

START_TEST(either_end_falls_back_to_version_1)
{
    struct extensions server = {.layer_count = 1}, client = {0};
    ck_assert(extension_read(&server, EXTENSION_TUNNEL, true, hex("01 01 0102030405060708")));
    struct writer writer = writer_of(written, sizeof written);
    ck_assert(extension_write(&server, EXTENSION_TUNNEL, true, &writer));
    expect_written(&writer, "01 01");
    ck_assert(extension_read(&client, EXTENSION_TUNNEL, false, writer_bytes(&writer)));
    ck_assert_uint_eq(client.features.tunnel_version, 1);
}
END_TEST

START_TEST(a_packet_number_has_its_documented_bits)
{
    static const struct {
        struct packet_number number;
        const char *text;
    } numbers[] = {{{0, 0}, "80000000"},
                   {{1, 0}, "80000800"},
                   {{0xfffff, 0}, "fffff800"},
                   {{0, 0x7ff}, "800007ff"},
                   {{0x112345, 1}, "891a2801"}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct writer writer = writer_of(written, sizeof written);
        packet_number_write(&writer, numbers[i].number);
        expect_written(&writer, numbers[i].text);
        ck_assert(is_numbered_packet(written[0]));
        struct reader reader = reader_of(hex(numbers[i].text));
        struct packet_number read = packet_number_read(&reader);
        ck_assert_uint_eq(read.id, numbers[i].number.id % (1 << 20));
        ck_assert_uint_eq(read.distance, numbers[i].number.distance);
    }
    ck_assert(!is_numbered_packet(0x7f));
}
END_TEST

START_TEST(settings_have_their_documented_bytes)
{
    static const char text[] =
        "01 0002 0578 02 0006 040a4d000210 03 0006 040a4d000110 "
        "04 0012 06fd00000000000000000000000000000008 07 0009 01 00000007 00010009";
    static struct settings settings;
    ck_assert(settings_read(hex(text), &settings));
    expect_text(prefix_text(&settings.addresses[0]), "10.77.0.2/16");
    expect_text(prefix_text(&settings.server_addresses[0]), "10.77.0.1/16");
    expect_text(prefix_text(&settings.routes[0]), "fd00::/8");
    ck_assert(settings.crls.items[0].layer == 1 && settings.crls.items[0].size == 0x10009);
    struct writer writer = writer_of(written, sizeof written);
    settings_write(&writer, &settings);
    expect_written(&writer, text);

    ck_assert(!settings_read(hex("01 0002 0578"), &settings));                      /* no address */
    ck_assert(!settings_read(hex("01 0002 04ff 02 0006 040a4d000210"), &settings)); /* 1279 */
    ck_assert(!settings_read(hex("01 0002 0578 02 0006 040a4d000221"), &settings)); /* a /33 */
}
END_TEST

START_TEST(a_heartbeat_payload_has_its_documented_bytes)
{
    struct writer writer = writer_of(written, sizeof written);
    heartbeat_payload_write(
        &writer, &(struct heartbeat_payload){1, 2, 3, true, true, 4, 1500, SECOND, true});
    expect_written(&writer, "0001 00000002 0003 0b 0004 05dc"); /* no room for the silence */

    writer = writer_of(written, sizeof written);
    heartbeat_payload_write(&writer, &(struct heartbeat_payload){1, 2, .nat_silence = HOUR});
    expect_written(&writer, "0001 00000002 8ca0 04 0000 0000");
    struct heartbeat_payload fields;
    ck_assert(heartbeat_payload_read(writer_bytes(&writer), &fields));
    ck_assert(fields.nat_silence == HOUR && fields.probe_size == 0);
}
END_TEST

START_TEST(an_unknown_heartbeat_mode_is_refused)
{
    struct extensions extensions = {.outermost = true};
    ck_assert(!extension_read(&extensions, EXTENSION_HEARTBEAT, true, hex("03")));
    ck_assert(extension_read(&extensions, EXTENSION_HEARTBEAT, true, hex("02")));
    ck_assert(extensions.features.heartbeat && !extensions.features.peer_answers);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_message_has_its_documented_bytes, 0, COUNT_OF(samples));
    tcase_add_test(tests, what_a_later_version_adds_is_skipped);
    tcase_add_test(tests, excessive_values_are_cut_down);
    tcase_add_test(tests, a_bond_of_an_unknown_mode_is_refused);
    tcase_add_test(tests, the_tunnel_extension_has_its_documented_bytes);
    tcase_add_test(tests, an_outermost_hello_hides_the_instance_and_the_ids_or_names_version_3);
    tcase_add_test(tests, either_end_falls_back_to_version_1);
    tcase_add_test(tests, a_packet_number_has_its_documented_bits);
    tcase_add_test(tests, settings_have_their_documented_bytes);
    tcase_add_test(tests, a_heartbeat_payload_has_its_documented_bytes);
    tcase_add_test(tests, an_unknown_heartbeat_mode_is_refused);
}
