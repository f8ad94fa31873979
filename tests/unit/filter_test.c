/* What a restricted client's packets get through, from their bytes to the verdict. */
#include "literals.h"
#include "sample_packets.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/packet/filter.h"

/* Each test runs for both IP versions. */
static const struct hosts {
    const char *client, *open, *served, *closed;
} versions[] = {
    {"10.77.0.2", "192.168.1.9", "192.168.2.5", "192.168.3.1"},
    {"fd77::2", "fd01::9", "fd02::5", "fd03::1"},
};

enum { EPHEMERAL = 40000, GRE = 47, ECHO = 1, ECHO_REPLY, UNREACHABLE };

struct packet {
    const char *from, *to;
    uint8_t protocol;
    uint16_t from_port, to_port;
    uint8_t flags; /* TCP's, or for ICMP one of the three above */
    uint16_t id, offset;
    bool more_fragments;
    const struct packet *quoted;
    struct bytes options; /* IPv4's, or an extension header of `extension` without its first byte */
    uint8_t extension;
};

static const struct hosts *hosts;
static struct conntrack_pool pool;
static struct filter filter;
static usec_t now;

static void write_ip_header(struct writer *out, const struct packet *packet, uint8_t protocol)
{
    struct ip_address from = prefix_from(packet->from).ip, to = prefix_from(packet->to).ip;
    bool fragment = packet->offset > 0 || packet->more_fragments;
    uint8_t after_options = fragment ? IPPROTO_FRAGMENT : protocol;
    if (from.version == 4) {
        write_number(out, (0x45 + packet->options.size / 4) << 24, 4);
        write_number(out, packet->id, 2);
        write_number(out, packet->offset / 8U | (packet->more_fragments ? 0x2000U : 0), 2);
        write_number(out, (uint32_t)protocol << 16, 4);
    } else {
        write_number(out, 0x600000000000, 6);
        write_number(out, (unsigned)(packet->options.size ? packet->extension : after_options) << 8,
                     2);
    }
    write_bytes(out, from.bytes, ip_size(&from));
    write_bytes(out, to.bytes, ip_size(&to));
    write_number(out, after_options, from.version == 6 && packet->options.size > 0);
    write_bytes(out, packet->options.data, packet->options.size);
    if (from.version == 6 && fragment) {
        write_number(out, (unsigned)protocol << 8, 2);
        write_number(out, packet->offset | packet->more_fragments, 2);
        write_number(out, packet->id, 4);
    }
}

/* The IP header and the 8 bytes after it. */
static void write_start(struct writer *out, const struct packet *packet)
{
    static const uint8_t icmp_types[2][4] = {{0, 8, 0, 3}, {0, 128, 129, 1}};
    bool ipv6 = strchr(packet->from, ':'), icmp = packet->protocol == IPPROTO_ICMP;
    write_ip_header(out, packet, icmp && ipv6 ? IPPROTO_ICMPV6 : packet->protocol);
    write_number(out, icmp ? (uint32_t)icmp_types[ipv6][packet->flags] << 24 : 0, icmp ? 4 : 0);
    write_number(out, packet->from_port, 2);
    write_number(out, packet->to_port, 2);
    write_number(out, 0, icmp ? 0 : 4);
}

static bool read_headers(struct packet packet, struct headers *headers)
{
    uint8_t memory[256];
    struct writer out = writer_of(memory, sizeof memory);
    write_start(&out, &packet);
    if (packet.quoted)
        write_start(&out, packet.quoted);
    else
        write_number(&out, packet.flags, 6);
    return headers_read(writer_bytes(&out), headers);
}

static bool passes(struct packet packet)
{
    struct headers headers;
    return read_headers(packet, &headers) && filter_from_client(&filter, &headers, now);
}

static void send_to_client(struct packet packet)
{
    struct headers headers;
    ck_assert(read_headers(packet, &headers));
    filter_to_client(&filter, &headers, now);
}

static struct packet up(uint8_t protocol, uint16_t own, const char *host, uint16_t port,
                        uint8_t flags)
{
    return (struct packet){hosts->client, host, protocol, own, port, .flags = flags};
}

static struct packet down(uint8_t protocol, uint16_t own, const char *host, uint16_t port,
                          uint8_t flags)
{
    return (struct packet){host, hosts->client, protocol, port, own, .flags = flags};
}

static void allow(struct allowance allowance)
{
    struct prefix route = prefix_from(hosts->open);
    route.length -= 8;
    route = prefix_network(&route);
    struct filter fresh = {.conntrack.pool = &pool};
    ck_assert(acl_init(&fresh.acl, &allowance, &route, 1));
    if (filter.conntrack.pool)
        filter_inherit(&fresh, &filter);
    filter_free(&filter);
    filter = fresh;
}

/* Its route, TCP 22 to 25 and any port 53 of one host. */
static void begin(int version)
{
    hosts = &versions[version];
    now = SECOND;
    struct acl_rule rules[] = {{prefix_from(hosts->served), IPPROTO_TCP, 22, 25},
                               {prefix_from(hosts->served), 0, 53, 53}};
    allow((struct allowance){true, .routes = true, .rules = rules, .rule_count = COUNT_OF(rules)});
}

static void tear_down(void)
{
    filter_free(&filter);
    filter = (struct filter){0};
    for (size_t i = 0; i < FLOW_STATE_COUNT; i++)
        ck_assert_uint_eq(pool.taken[i], 0);
}

START_TEST(only_listed_networks_ports_and_protocols_pass)
{
    begin(_i);
    ck_assert(passes(up(GRE, 0, hosts->open, 0, 0)));
    ck_assert(!passes(up(IPPROTO_TCP, EPHEMERAL, hosts->closed, 22, SYN)));
    for (uint16_t port = 20; port < 60; port++) {
        bool ssh = port >= 22 && port <= 25;
        ck_assert(passes(up(IPPROTO_TCP, EPHEMERAL, hosts->served, port, SYN)) ==
                  (ssh || port == 53));
        ck_assert(passes(up(IPPROTO_TCP, EPHEMERAL, hosts->served, port, ACK)) ==
                  (ssh || port == 53));
        ck_assert(passes(up(IPPROTO_UDP, EPHEMERAL, hosts->served, port, 0)) == (port == 53));
    }
    ck_assert(!passes(up(IPPROTO_ICMP, 53, hosts->served, 53, ECHO)));
    ck_assert(!passes(up(GRE, 53, hosts->served, 53, 0)));
}
END_TEST

START_TEST(internet_is_all_but_the_private_and_the_local)
{
    static const char *const inside[] = {"1.1.1.1", "100.63.255.255", "172.32.0.1", "2001:db8::1",
                                         "64:ff9b::1.1.1.1"};
    static const char *const outside[] = {
        "10.0.0.1",  "100.64.0.1", "172.31.0.1", "192.168.0.1",     "169.254.7.7",
        "127.0.0.1", "0.0.0.0",    "224.0.0.1",  "255.255.255.255", "fc00::1",
        "fe80::1",   "::1",        "ff02::1",    "::ffff:10.0.0.1", "64:ff9b::10.0.0.1"};
    hosts = versions;
    allow((struct allowance){true, .internet = true});
    for (size_t i = 0; i < COUNT_OF(inside) + COUNT_OF(outside); i++) {
        const char *text = i < COUNT_OF(inside) ? inside[i] : outside[i - COUNT_OF(inside)];
        struct prefix host = prefix_from(text);
        ck_assert_msg(acl_allows_host(&filter.acl, &host.ip) == (i < COUNT_OF(inside)), "%s", text);
    }
}
END_TEST

static struct prefix draw_network(uint64_t *seed, uint16_t length)
{
    struct prefix prefix = {{{10, (uint8_t)sample_draw(seed, 256), (uint8_t)sample_draw(seed, 256)},
                             sample_draw(seed, 2) ? 4 : 6},
                            length};
    return prefix_network(&prefix);
}

START_TEST(nested_routes_agree_with_a_linear_search)
{
    uint64_t seed = 12;
    struct prefix routes[300];
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        routes[i] = draw_network(&seed, (uint16_t)(13 + sample_draw(&seed, 12)));
    ck_assert(
        acl_init(&filter.acl, &(struct allowance){true, .routes = true}, routes, COUNT_OF(routes)));
    size_t open = 0, tries = 20000;
    for (size_t i = 0; i < tries; i++) {
        struct ip_address ip = draw_network(&seed, 32).ip;
        bool expected = prefixes_contain(routes, COUNT_OF(routes), &ip);
        ck_assert(acl_allows_host(&filter.acl, &ip) == expected);
        open += expected;
    }
    ck_assert(open > tries / 10 && open < tries - tries / 10);
}
END_TEST

START_TEST(what_is_opened_toward_the_client_gets_its_answers_and_nothing_else)
{
    begin(_i);
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, 999, SYN));
    ck_assert(passes(up(IPPROTO_TCP, 22, hosts->closed, 999, SYN | ACK)));
    ck_assert(!passes(up(IPPROTO_TCP, 22, hosts->closed, 999, SYN)));
    ck_assert(!passes(up(IPPROTO_TCP, 22, hosts->closed, 998, ACK)));
    ck_assert(!passes(up(IPPROTO_UDP, 22, hosts->closed, 999, 0)));

    send_to_client(down(IPPROTO_UDP, 123, hosts->closed, 123, 0));
    ck_assert(passes(up(IPPROTO_UDP, 123, hosts->closed, 123, 0)));
    ck_assert(!passes(up(IPPROTO_UDP, 124, hosts->closed, 123, 0)));

    send_to_client(down(IPPROTO_ICMP, 7, hosts->closed, 7, ECHO));
    ck_assert(passes(up(IPPROTO_ICMP, 7, hosts->closed, 7, ECHO_REPLY)));
    ck_assert(!passes(up(IPPROTO_ICMP, 7, hosts->closed, 7, ECHO)));
    ck_assert(!passes(up(IPPROTO_ICMP, 8, hosts->closed, 8, ECHO_REPLY)));
}
END_TEST

START_TEST(an_idle_connection_lasts_for_days_and_the_rest_for_minutes)
{
    begin(_i);
    for (uint16_t port = 1; port <= 3; port++)
        send_to_client(down(IPPROTO_TCP, 22, hosts->closed, port, SYN));
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, 2, ACK));
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, 3, ACK));
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, 3, FIN | ACK));
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, 3, ACK));
    send_to_client(down(IPPROTO_UDP, 22, hosts->closed, 1, 0));
    ck_assert(passes(up(IPPROTO_TCP, 22, hosts->closed, 3, ACK)));
    now += 100 * HOUR;
    for (uint16_t port = 1; port <= 3; port++)
        ck_assert(passes(up(IPPROTO_TCP, 22, hosts->closed, port, ACK)) == (port == 2));
    ck_assert(!passes(up(IPPROTO_UDP, 22, hosts->closed, 1, 0)));
    conntrack_expire(&filter.conntrack, now + 21 * HOUR);
    ck_assert_ptr_null(filter.conntrack.table);
}
END_TEST

START_TEST(a_narrower_list_cuts_what_the_client_opened_though_the_peer_goes_on)
{
    hosts = &versions[_i];
    allow((struct allowance){.restricted = false});
    /* With ports that look like those of a connection toward the client. */
    ck_assert(passes(up(IPPROTO_TCP, 22, hosts->closed, EPHEMERAL, SYN)));
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, EPHEMERAL, SYN | ACK));
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, EPHEMERAL, ACK));
    ck_assert(passes(up(IPPROTO_UDP, 1, hosts->closed, 2, 0)));
    send_to_client(down(IPPROTO_TCP, 23, hosts->closed, 999, SYN));
    send_to_client(down(IPPROTO_UDP, 3, hosts->closed, 4, 0));

    begin(_i);
    for (int minutes = 0; minutes < 10; minutes++, now += MINUTE) {
        send_to_client(down(IPPROTO_TCP, 22, hosts->closed, EPHEMERAL, ACK));
        send_to_client(down(IPPROTO_UDP, 1, hosts->closed, 2, 0));
        send_to_client(down(IPPROTO_TCP, 23, hosts->closed, 999, ACK));
        ck_assert(!passes(up(IPPROTO_TCP, 22, hosts->closed, EPHEMERAL, ACK)));
        ck_assert(!passes(up(IPPROTO_UDP, 1, hosts->closed, 2, 0)));
        ck_assert(passes(up(IPPROTO_TCP, 23, hosts->closed, 999, ACK)));
        ck_assert(passes(up(IPPROTO_UDP, 3, hosts->closed, 4, 0)));
    }
}
END_TEST

START_TEST(a_connection_toward_the_client_is_picked_up_after_a_restart)
{
    begin(_i);
    begin(_i); /* a reload that changes nothing */
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, EPHEMERAL, ACK));
    send_to_client(down(IPPROTO_TCP, EPHEMERAL, hosts->closed, 22, ACK));
    ck_assert(passes(up(IPPROTO_TCP, 22, hosts->closed, EPHEMERAL, ACK)));
    ck_assert(!passes(up(IPPROTO_TCP, EPHEMERAL, hosts->closed, 22, ACK)));
}
END_TEST

START_TEST(no_flood_displaces_an_established_connection_or_outgrows_the_limit)
{
    begin(_i);
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, 1, SYN));
    send_to_client(down(IPPROTO_TCP, 22, hosts->closed, 1, ACK));
    for (uint16_t port = 2; port < (uint16_t)(FLOWS_PER_CLIENT_MAX + 100); port++) {
        send_to_client(down(IPPROTO_TCP, port, hosts->closed, port, SYN));
        ck_assert(passes(up(IPPROTO_UDP, port, hosts->open, port, 0)));
    }
    ck_assert_uint_eq(filter.conntrack.counts[FLOW_INBOUND], FLOWS_PER_CLIENT_MAX);
    ck_assert_uint_eq(filter.conntrack.counts[FLOW_OUTBOUND], FLOWS_PER_CLIENT_MAX);
    ck_assert(passes(up(IPPROTO_TCP, 22, hosts->closed, 1, ACK)));
}
END_TEST

START_TEST(a_client_has_room_when_others_have_taken_all_that_is_shared)
{
    begin(_i);
    pool.taken[FLOW_INBOUND] = FLOWS_SHARED_MAX;
    for (uint16_t port = 0; port <= (uint16_t)FLOWS_GUARANTEED; port++)
        send_to_client(down(IPPROTO_UDP, port, hosts->closed, 1, 0));
    for (uint16_t port = 0; port <= (uint16_t)FLOWS_GUARANTEED; port++)
        ck_assert(passes(up(IPPROTO_UDP, port, hosts->closed, 1, 0)) == (port > 0));
    pool.taken[FLOW_INBOUND] -= FLOWS_SHARED_MAX;
}
END_TEST

static struct packet fragment(struct packet packet, uint16_t id, uint16_t offset)
{
    packet.id = id;
    packet.offset = offset;
    packet.more_fragments = true;
    return packet;
}

START_TEST(later_fragments_go_the_way_of_their_first)
{
    begin(_i);
    struct packet good = up(IPPROTO_UDP, 1, hosts->served, 53, 0);
    ck_assert(!passes(fragment(good, 7, 1000)));
    ck_assert(passes(fragment(good, 7, 0)) && passes(fragment(good, 7, 1000)));
    ck_assert(!passes(fragment(up(IPPROTO_UDP, 1, hosts->served, 54, 0), 8, 0)));
    ck_assert(!passes(fragment(good, 8, 1000)));
    ck_assert(passes(fragment(up(IPPROTO_UDP, 1, hosts->open, 1, 0), 9, 1000)));

    send_to_client(down(IPPROTO_UDP, 5, hosts->closed, 6, 0));
    struct packet answer = up(IPPROTO_UDP, 5, hosts->closed, 6, 0);
    ck_assert(passes(fragment(answer, 10, 0)) && passes(fragment(answer, 10, 1000)));

    struct packet tcp = up(IPPROTO_TCP, 1, hosts->served, 22, ACK);
    ck_assert(passes(fragment(tcp, 11, 0)) && !passes(fragment(tcp, 11, 8)));
    now += MINUTE;
    ck_assert(!passes(fragment(good, 7, 2000)));
}
END_TEST

static bool error_passes(const char *to, struct packet quoted)
{
    return passes(
        (struct packet){hosts->client, to, IPPROTO_ICMP, .flags = UNREACHABLE, .quoted = &quoted});
}

START_TEST(an_error_passes_only_where_an_answer_to_the_quoted_packet_would)
{
    begin(_i);
    struct packet call = down(IPPROTO_UDP, 5, hosts->closed, 6, 0);
    ck_assert(!error_passes(hosts->closed, call));
    send_to_client(call);
    ck_assert(error_passes(hosts->closed, call));
    ck_assert(!error_passes(hosts->open, call));
    ck_assert(error_passes(hosts->served, down(IPPROTO_TCP, EPHEMERAL, hosts->served, 22, 0)));
    ck_assert(!error_passes(hosts->served, down(IPPROTO_TCP, EPHEMERAL, hosts->served, 80, 0)));
}
END_TEST

static bool passes_with(uint16_t port, uint8_t extension, const char *options, size_t size)
{
    struct packet packet = up(IPPROTO_TCP, 1, hosts->served, port, SYN);
    packet.extension = extension;
    packet.options = (struct bytes){(const uint8_t *)options, size};
    return passes(packet);
}

START_TEST(ports_are_found_behind_options_and_source_routes_are_refused)
{
    begin(0);
    ck_assert(passes_with(22, 0, "\1\7\7\4\0\0\0\0", 8));
    ck_assert(!passes_with(80, 0, "\1\1\0\26\0\0\0\0", 8));
    ck_assert(!passes_with(22, 0, "\1\203\7\4\300\250\3\1", 8));
    ck_assert(!passes_with(22, 0, "\7\1\0\0", 4));
    begin(1);
    ck_assert(passes_with(22, IPPROTO_DSTOPTS, "\0\1\4\0\0\0\0", 7));
    ck_assert(!passes_with(80, IPPROTO_DSTOPTS, "\0\0\26\0\0\0\0", 7));
    ck_assert(!passes_with(22, IPPROTO_ROUTING, "\0\4\1\0\0\0\0", 7));
    ck_assert(!passes(fragment(up(IPPROTO_DSTOPTS, 1, hosts->open, 22, 0), 1, 0)));
}
END_TEST

START_TEST(a_copy_matches_only_packets_with_the_same_headers)
{
    hosts = &versions[_i % 2];
    uint8_t memory[128] = {0};
    struct writer out = writer_of(memory, sizeof memory);
    struct packet packet = up(_i / 2 ? IPPROTO_TCP : IPPROTO_UDP, 1, hosts->open, 2, 0);
    write_start(&out, &packet);
    write_number(&out, ACK, 6);
    struct headers first, changed;
    struct header_copy copy;
    ck_assert(headers_read(writer_bytes(&out), &first));
    header_copy_take(&copy, writer_bytes(&out));
    ck_assert(header_copy_matches(&copy, writer_bytes(&out)));
    ck_assert(!header_copy_matches(&copy, (struct bytes){memory, copy.size - 1U}));
    for (size_t bit = 0; bit < 8 * out.size; bit++) {
        memory[bit / 8] ^= (uint8_t)(1U << bit % 8);
        if (header_copy_matches(&copy, writer_bytes(&out)))
            ck_assert(headers_read(writer_bytes(&out), &changed) && changed.kind == first.kind &&
                      !changed.fragmented &&
                      memcmp(&changed.tuple, &first.tuple, sizeof first.tuple) == 0);
        memory[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    const TTest *for_each_version[] = {
        only_listed_networks_ports_and_protocols_pass,
        what_is_opened_toward_the_client_gets_its_answers_and_nothing_else,
        an_idle_connection_lasts_for_days_and_the_rest_for_minutes,
        a_narrower_list_cuts_what_the_client_opened_though_the_peer_goes_on,
        a_connection_toward_the_client_is_picked_up_after_a_restart,
        no_flood_displaces_an_established_connection_or_outgrows_the_limit,
        a_client_has_room_when_others_have_taken_all_that_is_shared,
        later_fragments_go_the_way_of_their_first,
        an_error_passes_only_where_an_answer_to_the_quoted_packet_would,
    };
    tcase_add_checked_fixture(tests, NULL, tear_down);
    for (size_t i = 0; i < COUNT_OF(for_each_version); i++)
        tcase_add_loop_test(tests, for_each_version[i], 0, COUNT_OF(versions));
    tcase_add_loop_test(tests, a_copy_matches_only_packets_with_the_same_headers, 0, 4);
    tcase_add_test(tests, internet_is_all_but_the_private_and_the_local);
    tcase_add_test(tests, nested_routes_agree_with_a_linear_search);
    tcase_add_test(tests, ports_are_found_behind_options_and_source_routes_are_refused);
}
