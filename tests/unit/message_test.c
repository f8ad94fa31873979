/* The bytes of doc/protocol.md. Older peers depend on them: none of these may ever change. */
#include "literals.h"

#include "dtlsvpn/dtls/extension.h"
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
    {{MESSAGE_SETTINGS, .chunk = {7, 5, 9, {(const uint8_t *)"ab", 2}}},
     "02 01 0008 00000007 0009 0005 02 0002 6162"},
    {{MESSAGE_ACK, .ack = {0x100, 0xfd, 1, 2, 3}},
     "03 01 001a 000000000100 00000000000000fd 00000001 00000002 00000003"},
    {{MESSAGE_FRAGMENT, .fragment = {7, 9, 5, {(const uint8_t *)"ab", 2}}},
     "04 01 0008 00000007 0009 0005 02 0002 6162"},
    {{MESSAGE_CRL_WANTED, .chunk = {.generation = 7, .total = 0x10009, .offset = 5}},
     "05 01 000c 00000007 00010009 00000005"},
    {{MESSAGE_CRL, .chunk = {7, 0x10005, 0x10009, {(const uint8_t *)"ab", 2}}},
     "06 01 000c 00000007 00010009 00010005 02 0002 6162"},
    {{.type = MESSAGE_REPLACED}, "07 01 0000"},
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
    ck_assert(!message_read(hex("0f 01 0008 00000007 0009 0005"), &message));

    static struct settings settings;
    ck_assert(settings_read(hex("01 0003 0578ff 63 0001 ff 02 0007 040a4d000210ff"), &settings));
    ck_assert_uint_eq(settings.mtu, 1400);

    struct extensions extensions = {0};
    ck_assert(
        extension_read(&extensions, EXTENSION_TUNNEL, true, hex("09 02 0000000000000005 ffff")));
    ck_assert(extensions.features.tunnel_version == 1 && extensions.features.instance == 5);
    ck_assert_uint_eq(extensions.features.layer_count, 2);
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
    heartbeat_payload_write(&writer, &(struct heartbeat_payload){1, 2, 3, true, true, 4, 1500});
    expect_written(&writer, "0001 00000002 0003 03 0004 05dc");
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
    tcase_add_test(tests, settings_have_their_documented_bytes);
    tcase_add_test(tests, a_heartbeat_payload_has_its_documented_bytes);
    tcase_add_test(tests, an_unknown_heartbeat_mode_is_refused);
}
