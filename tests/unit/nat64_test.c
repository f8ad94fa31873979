/* NAT64 prefixes: their addresses, how they are read and reported, and how long they are kept. */
#include "literals.h"
#include "suite.h"

#include "daemon/supervisor/advertisement_cache.h"
#include "daemon/supervisor/nat64_link.h"
#include "daemon/worker/pref64.h"

#include "dtlsvpn/base/nat64.h"

#include <stdio.h>

#define WELL_KNOWN "64:ff9b::/96"
#define OTHER      "2001:db8:64::/64"

/* Addresses */

/* RFC 6052, section 2.4, for 192.0.2.33; and what a DNS64 makes of 192.0.0.171. */
static const struct {
    const char *prefix, *address, *answer;
    uint8_t length_code; /* RFC 8781, section 4 */
} examples[] = {
    {"2001:db8::/32", "2001:db8:c000:221::", "2001:db8:c000:ab::", 5},
    {"2001:db8:100::/40", "2001:db8:1c0:2:21::", "2001:db8:1c0:0:ab::", 4},
    {"2001:db8:122::/48", "2001:db8:122:c000:2:2100::", "2001:db8:122:c000:0:ab00::", 3},
    {"2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::", "2001:db8:122:3c0:0:ab::", 2},
    {"2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100:0", "2001:db8:122:344:c0:0:ab00:0", 1},
    {"2001:db8:122:344::/96", "2001:db8:122:344::c000:221", "2001:db8:122:344::c000:ab", 0},
    {WELL_KNOWN, "64:ff9b::c000:221", "64:ff9b::c000:ab", 0},
};

static const char *const invalid_prefixes[] = {
    "2001:db8::/33", "2001:db8::/128", "2001:db8::1/96", "2001:db8:0:0:100::/96", "::/96",
    "::ffff:0:0/96", "fe80::/64",      "ff02::/96",      "192.0.2.1/32",
};

/* These two give "" for a failure. */
static struct address_text synthesize(const char *prefix_literal, const char *ipv4_literal)
{
    struct prefix prefix = prefix_from(prefix_literal);
    struct ip_address ipv6, ipv4 = prefix_from(ipv4_literal).ip;
    return nat64_synthesize(&prefix, &ipv4, &ipv6) ? ip_text(&ipv6) : (struct address_text){""};
}

static struct address_text prefix_in(const char *literal)
{
    struct ip_address answer = prefix_from(literal).ip;
    struct prefix prefix;
    return nat64_prefix_from_answer(&answer, &prefix) ? prefix_text(&prefix)
                                                      : (struct address_text){""};
}

START_TEST(each_length_of_prefix_gives_the_rfcs_address_and_is_found_in_an_answer)
{
    expect_text(synthesize(examples[_i].prefix, "192.0.2.33"), examples[_i].address);
    expect_text(prefix_in(examples[_i].answer), examples[_i].prefix);
    expect_text(prefix_in(examples[_i].address), "");
}
END_TEST

START_TEST(an_answer_is_not_misread)
{
    expect_text(prefix_in("2001:db8:c000:aa::c000:aa"), "2001:db8:c000:aa::/96");
    expect_text(prefix_in("::ffff:192.0.0.170"), "");
    expect_text(prefix_in("fe80::c000:aa"), "");
    expect_text(prefix_in("192.0.0.170"), "");
}
END_TEST

START_TEST(a_private_address_needs_a_networks_own_prefix_and_a_local_one_has_none)
{
    expect_text(synthesize(WELL_KNOWN, "10.0.0.1"), "");
    expect_text(synthesize("fd64::/96", "10.0.0.1"), "fd64::a00:1");
    expect_text(synthesize(OTHER, "127.0.0.1"), "");
    expect_text(synthesize(OTHER, "169.254.0.1"), "");
    expect_text(synthesize(OTHER, "2001:db8::1"), "");
}
END_TEST

/* Advertisements and reports */

enum { PREF64_AT = 24 };

/* With a link-layer address, and then a PREF64 option that lasts for 600 s. */
static struct router_advertisement advertisement_of(const char *prefix, uint8_t length_code)
{
    struct router_advertisement advertisement = {
        .source = prefix_from("fe80::1").ip,
        .link_index = 2,
        .hop_limit = 255,
        .size = PREF64_AT + 16,
        .bytes = {134, [16] = 1, 1, [PREF64_AT] = 38, 2, 0x02, 0x58 | length_code},
    };
    struct ip_address ip = prefix_from(prefix).ip;
    memcpy(advertisement.bytes + PREF64_AT + 4, ip.bytes, 12);
    return advertisement;
}

START_TEST(an_advertisement_gives_each_length_of_prefix_and_its_lifetime)
{
    struct router_advertisement advertisement =
        advertisement_of(examples[_i].address, examples[_i].length_code);
    struct nat64_report report = pref64_read(&advertisement);
    ck_assert(report.valid && report.count == 1 && report.items[0].lifetime_seconds == 600);
    expect_text(prefix_text(&report.items[0].prefix), examples[_i].prefix);
}
END_TEST

START_TEST(an_advertisement_that_is_routed_or_malformed_is_ignored)
{
    struct router_advertisement faulty[7];
    for (size_t i = 0; i < COUNT_OF(faulty); i++)
        faulty[i] = advertisement_of(WELL_KNOWN, 0);
    faulty[0].hop_limit = 254;
    faulty[1].source = prefix_from("2001:db8::1").ip;
    faulty[2].bytes[0] = 133;
    faulty[3].bytes[1] = 1;
    faulty[4].size = 15;
    faulty[5].size--;
    faulty[6].size += 8; /* an option of length 0 */
    for (size_t i = 0; i < COUNT_OF(faulty); i++) {
        struct nat64_report report = pref64_read(&faulty[i]);
        ck_assert_msg(!report.valid && report.count == 0, "fault %zu", i);
    }
}
END_TEST

START_TEST(an_option_that_names_no_usable_prefix_is_skipped)
{
    struct router_advertisement odd[] = {advertisement_of(WELL_KNOWN, 6),
                                         advertisement_of("fe80::", 0),
                                         advertisement_of(WELL_KNOWN, 0)};
    odd[2].bytes[PREF64_AT + 1] = 3;
    odd[2].size += 8;
    for (size_t i = 0; i < COUNT_OF(odd); i++) {
        struct nat64_report report = pref64_read(&odd[i]);
        ck_assert_msg(report.valid && report.count == 0, "option %zu", i);
    }
}
END_TEST

static struct nat64_report report_of(enum nat64_source source, const char *prefix, uint16_t seconds)
{
    return (struct nat64_report){1, source, true, {{prefix_from(prefix), seconds}}, 1};
}

static bool is_accepted(struct nat64_report report)
{
    uint8_t memory[NAT64_REPORT_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    nat64_report_write(&writer, &report);
    return nat64_report_read(writer_bytes(&writer), &report);
}

START_TEST(the_supervisor_refuses_a_prefix_that_no_nat64_can_have)
{
    ck_assert(is_accepted(report_of(NAT64_FROM_DNS, WELL_KNOWN, 0)));
    ck_assert(!is_accepted(report_of(NAT64_FROM_DNS, invalid_prefixes[_i], 0)));
}
END_TEST

START_TEST(a_link_that_joins_a_network_gets_only_its_routers_recent_advertisement)
{
    static struct advertisement_cache cache;
    struct router_advertisement ours = advertisement_of(WELL_KNOWN, 0), earlier_one = ours;
    earlier_one.source = prefix_from("fe80::2").ip;
    advertisement_cache_add(&cache, &earlier_one, SECOND);
    for (int i = 0; i < 20; i++)
        advertisement_cache_add(&cache, &ours, 2 * SECOND);
    advertisement_cache_rewind(&cache, 2, &ours.source);
    ck_assert(!advertisement_cache_take(&cache, 3, 3 * SECOND));
    ck_assert(ip_equal(&advertisement_cache_take(&cache, 2, 3 * SECOND)->source, &ours.source));
    ck_assert(!advertisement_cache_take(&cache, 2, 3 * SECOND));
    advertisement_cache_rewind(&cache, 2, &earlier_one.source);
    ck_assert(advertisement_cache_take(&cache, 2, 3 * SECOND));
    advertisement_cache_rewind(&cache, 2, &ours.source);
    ck_assert(!advertisement_cache_take(&cache, 2, MINUTE));
}
END_TEST

/* One link through time */

static struct uplink uplink;
static struct nat64_link wifi;
static usec_t now;
static unsigned solicitations, queries;

static void set_up(void)
{
    now = HOUR;
    uplink = (struct uplink){.local = prefix_from("2001:db8:1::2").ip,
                             .gateway = prefix_from("fe80::1").ip,
                             .carrier = true};
    nat64_link_init(&wifi, &uplink, 1, now);
}

/* Counts what is sent meanwhile, from 0. */
static void pass(usec_t duration)
{
    solicitations = queries = 0;
    for (usec_t end = now + duration;;) {
        struct nat64_step step = nat64_link_advance(&wifi, now);
        solicitations += step.solicit;
        queries += step.query;
        ck_assert(step.deadline > now);
        now = earlier(step.deadline, end);
        if (step.deadline > end)
            return;
    }
}

static void hear(enum nat64_source source, const char *prefix, uint16_t seconds)
{
    struct nat64_report report = report_of(source, prefix, seconds);
    nat64_link_take_report(&wifi, &report, now);
}

static void expect_prefixes(const char *expected)
{
    char text[256] = "";
    size_t size = 0;
    for (size_t i = 0; i < wifi.count; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%s", i > 0 ? " " : "",
                                 prefix_text(&wifi.prefixes[i].prefix).text);
    ck_assert_str_eq(text, expected);
}

START_TEST(a_link_without_nat64_is_soon_asked_only_once_an_hour)
{
    pass(HOUR);
    ck_assert(solicitations == 3 && queries == 8);
    pass(24 * HOUR);
    ck_assert(solicitations == 0 && queries == 24);
}
END_TEST

START_TEST(a_router_without_a_prefix_is_not_solicited_again)
{
    pass(0);
    nat64_link_take_report(&wifi, &(struct nat64_report){1, NAT64_FROM_ROUTER, .valid = true}, now);
    pass(MINUTE);
    ck_assert(solicitations == 0 && queries > 0);
}
END_TEST

START_TEST(a_link_without_carrier_is_not_asked)
{
    uplink.carrier = false;
    ck_assert(nat64_link_follow(&wifi, &uplink, now));
    pass(HOUR);
    ck_assert(solicitations == 0 && queries == 0);
}
END_TEST

START_TEST(a_routers_prefix_ends_the_search_until_its_lifetime_ends)
{
    hear(NAT64_FROM_ROUTER, WELL_KNOWN, 600);
    pass(500 * SECOND);
    hear(NAT64_FROM_ROUTER, WELL_KNOWN, 600);
    nat64_link_retry(&wifi);
    pass(599 * SECOND);
    expect_prefixes(WELL_KNOWN);
    ck_assert(solicitations == 0 && queries == 0);
    pass(SECOND);
    expect_prefixes("");
    ck_assert(solicitations == 1 && queries == 1);
}
END_TEST

START_TEST(a_router_overrules_a_name_server_until_it_withdraws_its_prefix)
{
    hear(NAT64_FROM_DNS, OTHER, 0);
    hear(NAT64_FROM_ROUTER, OTHER, 0);
    expect_prefixes(OTHER);
    hear(NAT64_FROM_ROUTER, WELL_KNOWN, 600);
    hear(NAT64_FROM_DNS, OTHER, 0);
    expect_prefixes(WELL_KNOWN);
    hear(NAT64_FROM_ROUTER, WELL_KNOWN, 0);
    pass(0);
    expect_prefixes("");
    ck_assert(solicitations == 0 && queries == 1);
}
END_TEST

START_TEST(a_name_servers_prefix_outlasts_its_silence_but_not_another_answer)
{
    hear(NAT64_FROM_DNS, WELL_KNOWN, 0);
    pass(HOUR - SECOND);
    ck_assert_uint_eq(queries, 0);
    pass(24 * HOUR);
    hear(NAT64_FROM_DNS, OTHER, 0);
    expect_prefixes(WELL_KNOWN " " OTHER);
    pass(NAT64_GRACE);
    expect_prefixes(OTHER);
}
END_TEST

START_TEST(a_client_without_a_path_asks_at_once_but_not_without_pause)
{
    pass(HOUR);
    unsigned total = 0;
    for (int i = 0; i < 100; i++) {
        nat64_link_retry(&wifi);
        pass(15 * MILLISECOND);
        total += queries;
    }
    ck_assert_uint_eq(total, 2);
}
END_TEST

START_TEST(further_prefixes_displace_none)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        hear(NAT64_FROM_ROUTER, examples[i].prefix, 600);
    expect_prefixes("2001:db8::/32 2001:db8:100::/40 2001:db8:122::/48");
}
END_TEST

START_TEST(only_an_address_in_another_subnet_is_another_network)
{
    hear(NAT64_FROM_ROUTER, WELL_KNOWN, 600);
    uplink.local = prefix_from("2001:db8:1::3").ip;
    ck_assert(nat64_link_follow(&wifi, &uplink, now));
    pass(MINUTE);
    expect_prefixes(WELL_KNOWN);
    uplink.local = prefix_from("2001:db8:1:1::3").ip;
    ck_assert(!nat64_link_follow(&wifi, &uplink, now));
}
END_TEST

START_TEST(after_a_lost_carrier_or_a_new_router_a_prefix_must_be_named_again)
{
    hear(NAT64_FROM_ROUTER, WELL_KNOWN, 600);
    hear(NAT64_FROM_ROUTER, OTHER, 600);
    if (_i == 0)
        uplink.carrier_changes += 2;
    else
        uplink.gateway = prefix_from("fe80::2").ip;
    ck_assert(nat64_link_follow(&wifi, &uplink, now));
    pass(0);
    ck_assert_uint_eq(solicitations, 1);
    hear(NAT64_FROM_ROUTER, OTHER, 600);
    expect_prefixes(WELL_KNOWN " " OTHER);
    pass(NAT64_GRACE);
    expect_prefixes(OTHER);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_loop_test(tests,
                        each_length_of_prefix_gives_the_rfcs_address_and_is_found_in_an_answer, 0,
                        COUNT_OF(examples));
    tcase_add_test(tests, an_answer_is_not_misread);
    tcase_add_test(tests, a_private_address_needs_a_networks_own_prefix_and_a_local_one_has_none);
    tcase_add_loop_test(tests, an_advertisement_gives_each_length_of_prefix_and_its_lifetime, 0,
                        COUNT_OF(examples));
    tcase_add_test(tests, an_advertisement_that_is_routed_or_malformed_is_ignored);
    tcase_add_test(tests, an_option_that_names_no_usable_prefix_is_skipped);
    tcase_add_loop_test(tests, the_supervisor_refuses_a_prefix_that_no_nat64_can_have, 0,
                        COUNT_OF(invalid_prefixes));
    tcase_add_test(tests, a_link_that_joins_a_network_gets_only_its_routers_recent_advertisement);
    tcase_add_test(tests, a_link_without_nat64_is_soon_asked_only_once_an_hour);
    tcase_add_test(tests, a_router_without_a_prefix_is_not_solicited_again);
    tcase_add_test(tests, a_link_without_carrier_is_not_asked);
    tcase_add_test(tests, a_routers_prefix_ends_the_search_until_its_lifetime_ends);
    tcase_add_test(tests, a_router_overrules_a_name_server_until_it_withdraws_its_prefix);
    tcase_add_test(tests, a_name_servers_prefix_outlasts_its_silence_but_not_another_answer);
    tcase_add_test(tests, a_client_without_a_path_asks_at_once_but_not_without_pause);
    tcase_add_test(tests, further_prefixes_displace_none);
    tcase_add_test(tests, only_an_address_in_another_subnet_is_another_network);
    tcase_add_loop_test(tests, after_a_lost_carrier_or_a_new_router_a_prefix_must_be_named_again, 0,
                        2);
}
