/* A forward's SPEC, and the messages of SOCKS5. */
#include "literals.h"

#include "dtlsvpn/forward/socks.h"
#include "dtlsvpn/forward/spec.h"

#define BYTES(text) ((struct bytes){(const uint8_t *)(text), sizeof(text) - 1})

static const struct {
    enum forward_kind kind;
    enum forward_protocol protocol;
    const char *text, *listen, *target;
} good_specs[] = {
    {FORWARD_LOCAL, FORWARD_TCP, "8080:intranet:80", ":8080", "intranet:80"},
    {FORWARD_LOCAL, FORWARD_TCP, "TCP/localhost:1:10.0.0.5:65535", "localhost:1", "10.0.0.5:65535"},
    {FORWARD_LOCAL, FORWARD_UDP, "udp/[::1]:53:[fd00::5]:53", "[::1]:53", "[fd00::5]:53"},
    {FORWARD_REMOTE, FORWARD_SCTP, "sctp/*:3868:localhost:3868", "*:3868", "localhost:3868"},
    {FORWARD_REMOTE, FORWARD_TCP, ":80:[::1]:8080", "*:80", "[::1]:8080"},
    {FORWARD_SOCKS, FORWARD_TCP, "1080", ":1080", ":0"},
    {FORWARD_SOCKS, FORWARD_TCP, "[::1]:1080", "[::1]:1080", ":0"},
};

START_TEST(a_spec_reads_as_in_ssh)
{
    struct forward_spec spec;
    struct error error;
    ck_assert_msg(forward_spec_parse(good_specs[_i].kind, good_specs[_i].text, &spec, &error), "%s",
                  error.message);
    struct host_port_text listen = host_port_text(spec.listen.host, spec.listen.port);
    struct host_port_text target = host_port_text(spec.target.host, spec.target.port);
    ck_assert_int_eq(spec.protocol, good_specs[_i].protocol);
    ck_assert_str_eq(listen.text, good_specs[_i].listen);
    ck_assert_str_eq(target.text, good_specs[_i].target);
}
END_TEST

static const struct {
    enum forward_kind kind;
    const char *text, *cause;
} bad_specs[] = {
    {FORWARD_LOCAL, "8080", "must be [ADDRESS:]PORT:HOST:PORT"},
    {FORWARD_LOCAL, "8080:fd00::5:80", "brackets around an IPv6 address"},
    {FORWARD_LOCAL, "0:host:80", "the port to listen on"},
    {FORWARD_LOCAL, "65536:host:80", "the port to listen on"},
    {FORWARD_LOCAL, "80:host:http", "the target: the port"},
    {FORWARD_LOCAL, "80:host:", "the target: the port"},
    {FORWARD_LOCAL, "80::80", "the target"},
    {FORWARD_LOCAL, "80:10.0.0.256:80", "the target: not an IPv4 address"},
    {FORWARD_LOCAL, "[host]:80:host:80", "where to listen: the brackets"},
    {FORWARD_LOCAL, "dccp/80:host:80", "only tcp/, udp/ or sctp/"},
    {FORWARD_REMOTE, "80:/run/web.sock", "Unix socket"},
    {FORWARD_SOCKS, "udp/1080", "both TCP and UDP"},
    {FORWARD_SOCKS, "1080:host:80", "must be [ADDRESS:]PORT,"},
};

START_TEST(a_bad_spec_gets_its_cause)
{
    struct forward_spec spec;
    struct error error;
    ck_assert(!forward_spec_parse(bad_specs[_i].kind, bad_specs[_i].text, &spec, &error));
    ck_assert_msg(strstr(error.message, bad_specs[_i].cause), "%s", error.message);
}
END_TEST

static enum socks_result greet(struct bytes bytes)
{
    struct reader reader = reader_of(bytes);
    return socks_read_greeting(&reader);
}

START_TEST(a_greeting_must_offer_to_do_without_authentication)
{
    ck_assert_int_eq(greet(BYTES("\5\2\2\0")), SOCKS_WHOLE);
    ck_assert_int_eq(greet(BYTES("\5\2\2")), SOCKS_PARTIAL);
    ck_assert_int_eq(greet(BYTES("\5\1\2")), SOCKS_NEEDS_AUTHENTICATION);
    ck_assert_int_eq(greet(BYTES("\4")), SOCKS_OTHER_PROTOCOL);
}
END_TEST

static enum socks_result ask(struct bytes bytes)
{
    struct reader reader = reader_of(bytes);
    return socks_read_request(&reader, &(struct socks_request){0});
}

START_TEST(a_request_names_its_target_and_leaves_the_data_behind_it)
{
    struct reader reader = reader_of(BYTES("\5\1\0\3\4host\1\273GET"));
    struct socks_request request;
    ck_assert_int_eq(socks_read_request(&reader, &request), SOCKS_WHOLE);
    ck_assert(request.command == SOCKS_CONNECT && request.target.port == 443 && reader.left == 3);
    ck_assert_str_eq(request.target.host, "host");

    ck_assert_int_eq(ask(BYTES("\5\2\0\1\12\0\0\5\0\120")), SOCKS_BAD_COMMAND);
    ck_assert_int_eq(ask(BYTES("\5\1\0\2")), SOCKS_BAD_ADDRESS);
    ck_assert_int_eq(ask(BYTES("\5\1\0\3\0\0\120")), SOCKS_BAD_ADDRESS);
    ck_assert_int_eq(ask(BYTES("\5\1\0\3\3a\0b\0\120")), SOCKS_BAD_ADDRESS);
}
END_TEST

START_TEST(a_reply_has_the_bytes_of_rfc_1928)
{
    uint8_t memory[SOCKS_REPLY_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    struct endpoint bound = endpoint_from("127.0.0.1", 258);
    socks_write_reply(&writer, SOCKS_CONNECTION_REFUSED, &bound);
    ck_assert_uint_eq(writer.size, 10);
    ck_assert_mem_eq(memory, "\5\5\0\1\177\0\0\1\1\2", 10);
}
END_TEST

START_TEST(a_fragment_of_a_datagram_is_refused)
{
    struct host_port target;
    struct reader whole = reader_of(BYTES("\0\0\0\1\12\0\0\5\0\65x"));
    struct reader fragment = reader_of(BYTES("\0\0\1\1\12\0\0\5\0\65x"));
    ck_assert(!socks_read_datagram_header(&fragment, &target));
    ck_assert(socks_read_datagram_header(&whole, &target) && target.port == 53 && whole.left == 1);
    ck_assert_str_eq(target.host, "10.0.0.5");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_spec_reads_as_in_ssh, 0, COUNT_OF(good_specs));
    tcase_add_loop_test(tests, a_bad_spec_gets_its_cause, 0, COUNT_OF(bad_specs));
    tcase_add_test(tests, a_greeting_must_offer_to_do_without_authentication);
    tcase_add_test(tests, a_request_names_its_target_and_leaves_the_data_behind_it);
    tcase_add_test(tests, a_reply_has_the_bytes_of_rfc_1928);
    tcase_add_test(tests, a_fragment_of_a_datagram_is_refused);
}
