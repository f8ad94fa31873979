/* Parsing, printing and comparing addresses. */
#include "literals.h"
#include "suite.h"

START_TEST(prefixes_print_as_they_were_written)
{
    const char *texts[] = {"0.0.0.0/0", "192.0.2.7/24", "::/0", "2001:db8::1/64",
                           "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct prefix prefix = prefix_from(texts[i]);
        expect_text(prefix_text(&prefix), texts[i]);
    }
}
END_TEST

START_TEST(a_bare_address_is_a_prefix_of_full_length)
{
    ck_assert_uint_eq(prefix_from("192.0.2.1").length, 32);
    ck_assert_uint_eq(prefix_from("2001:db8::1").length, 128);
}
END_TEST

START_TEST(what_is_no_prefix_is_refused)
{
    const char *texts[] = {"",
                           "/8",
                           "192.0.2",
                           "192.0.2.256",
                           "192.0.2.1/",
                           "192.0.2.1/33",
                           "192.0.2.1/-1",
                           "192.0.2.1/+8",
                           "192.0.2.1/ 8",
                           "192.0.2.1/8 ",
                           "192.0.2.1/8/8",
                           "192.0.2.1/65544",
                           "::/18446744073709551616",
                           "::/129",
                           "[::1]",
                           "fe80::1%eth0",
                           "example.org",
                           "1111:2222:3333:4444:5555:6666:7777:8888:9999:aaaa:bbbb"};
    struct prefix prefix;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ck_assert_msg(!prefix_parse(texts[i], &prefix), "accepted %s", texts[i]);
}
END_TEST

START_TEST(a_network_has_its_host_bits_cleared)
{
    const char *cases[][2] = {
        {"192.0.2.255/25", "192.0.2.128/25"},
        {"192.0.2.255/32", "192.0.2.255/32"},
        {"192.0.2.255/0", "0.0.0.0/0"},
        {"2001:db8::ffff/127", "2001:db8::fffe/127"},
        {"2001:db8::ffff/128", "2001:db8::ffff/128"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct prefix prefix = prefix_from(cases[i][0]);
        struct prefix network = prefix_network(&prefix);
        expect_text(prefix_text(&network), cases[i][1]);
    }
}
END_TEST

static bool overlap(const char *first, const char *second)
{
    struct prefix a = prefix_from(first);
    struct prefix b = prefix_from(second);
    ck_assert(prefix_overlaps(&a, &b) == prefix_overlaps(&b, &a));
    return prefix_overlaps(&a, &b);
}

START_TEST(prefixes_overlap_when_one_holds_the_other_and_never_across_versions)
{
    ck_assert(overlap("192.0.2.9/24", "192.0.2.200/30"));
    ck_assert(overlap("::/0", "2001:db8::1"));
    ck_assert(!overlap("192.0.2.0/25", "192.0.2.128/25"));
    ck_assert(!overlap("0.0.0.0/0", "::/0"));
}
END_TEST

START_TEST(an_endpoint_survives_a_socket_address)
{
    struct endpoint endpoint = endpoint_from(_i == 0 ? "192.0.2.1" : "2001:db8::1", 4433);
    struct sockaddr_storage address;
    endpoint_to_sockaddr(&endpoint, &address);
    struct endpoint back = endpoint_from_sockaddr((struct sockaddr *)&address);
    ck_assert(endpoint_equal(&endpoint, &back));
    expect_text(endpoint_text(&back), _i == 0 ? "192.0.2.1:4433" : "[2001:db8::1]:4433");

    address.ss_family = AF_UNIX;
    ck_assert_uint_eq(endpoint_from_sockaddr((struct sockaddr *)&address).ip.version, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, prefixes_print_as_they_were_written);
    tcase_add_test(tests, a_bare_address_is_a_prefix_of_full_length);
    tcase_add_test(tests, what_is_no_prefix_is_refused);
    tcase_add_test(tests, a_network_has_its_host_bits_cleared);
    tcase_add_test(tests, prefixes_overlap_when_one_holds_the_other_and_never_across_versions);
    tcase_add_loop_test(tests, an_endpoint_survives_a_socket_address, 0, 2);
}
