/* Longest-prefix match, by example and against a linear search. */
#include "literals.h"
#include "sample_packets.h"
#include "suite.h"

#include "dtlsvpn/packet/prefix_table.h"

static struct prefix_table *table;
static char owners[3];

static void set_up(void)
{
    table = prefix_table_new();
}

static void tear_down(void)
{
    prefix_table_free(table);
}

static void add(const char *text, void *owner)
{
    struct prefix prefix = prefix_from(text);
    ck_assert(prefix_table_add(table, &prefix, owner));
}

static void *find(const char *text)
{
    struct prefix host = prefix_from(text);
    return prefix_table_find(table, &host.ip);
}

START_TEST(the_longest_prefix_wins)
{
    ck_assert_ptr_null(find("192.0.2.1"));
    add("192.0.2.0/25", &owners[0]);
    add("192.0.2.7", &owners[1]);
    add("0.0.0.0/0", &owners[2]);
    ck_assert_ptr_eq(find("192.0.2.127"), &owners[0]);
    ck_assert_ptr_eq(find("192.0.2.7"), &owners[1]);
    ck_assert_ptr_eq(find("192.0.2.128"), &owners[2]);
    ck_assert_ptr_null(find("c000:207::"));
}
END_TEST

START_TEST(the_same_network_changes_owner_whatever_its_host_bits)
{
    add("2001:db8::1/64", &owners[0]);
    add("2001:db8::2/64", &owners[1]);
    ck_assert_ptr_eq(find("2001:db8::1"), &owners[1]);
}
END_TEST

/* Few bits vary, so that prefixes nest and collide. */
static struct ip_address draw_address(uint64_t *seed)
{
    struct ip_address ip = {.version = sample_draw(seed, 2) ? 4 : 6};
    for (size_t i = 0; i < ip_size(&ip); i++)
        ip.bytes[i] = (uint8_t)(sample_draw(seed, 256) & (ip.version == 4 ? 0x99 : 0x10));
    return ip;
}

START_TEST(a_large_table_agrees_with_a_linear_search)
{
    static struct prefix prefixes[10000];
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct ip_address ip = draw_address(&seed);
        prefixes[i] = prefix_of_host(&ip);
        if (i % 20 == 0)
            prefixes[i].length = (uint16_t)sample_draw(&seed, prefixes[i].length);
        ck_assert(prefix_table_add(table, &prefixes[i], &prefixes[i]));
    }
    for (size_t round = 0; round < 300; round++) {
        struct ip_address ip = draw_address(&seed);
        const struct prefix *best = NULL;
        for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
            if (prefix_contains(&prefixes[i], &ip) && (!best || prefixes[i].length >= best->length))
                best = &prefixes[i];
        }
        ck_assert_ptr_eq(prefix_table_find(table, &ip), best);
    }
}
END_TEST

START_TEST(an_answer_is_not_kept_past_a_change_nor_given_for_another_address)
{
    struct prefix_table *fresh = prefix_table_new();
    struct prefix host = {{{10, 0, 0, 1}, 4}, 32};
    struct ip_address alike = {{10, 0, 1, 1}, 4};
    ck_assert_ptr_null(prefix_table_find(fresh, &host.ip));
    ck_assert(prefix_table_add(fresh, &host, &host));
    ck_assert_ptr_eq(prefix_table_find(fresh, &host.ip), &host);
    ck_assert_ptr_null(prefix_table_find(fresh, &alike));
    prefix_table_free(fresh);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_answer_is_not_kept_past_a_change_nor_given_for_another_address);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_longest_prefix_wins);
    tcase_add_test(tests, the_same_network_changes_owner_whatever_its_host_bits);
    tcase_add_test(tests, a_large_table_agrees_with_a_linear_search);
}
