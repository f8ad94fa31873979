/* Which paths a client bonds, and when its list of them counts as changed. */
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/multipath/bond.h"

#include <stdio.h>

#define NOW MINUTE

static struct failover failover;
static struct path_spec specs[PATHS_MAX];
static size_t spec_count;

/* The paths get the ids 1, 2 and so on. */
static struct path_spec *add_path(unsigned link)
{
    struct path_spec *spec = &specs[spec_count++];
    *spec = (struct path_spec){.link_mtu = 1500, .carrier = true};
    spec->flow.socket = spec->flow.remote.port = (uint16_t)spec_count;
    snprintf(spec->link, sizeof spec->link, "eth%u", link);
    return spec;
}

static struct path *path_of(uint32_t id)
{
    return &failover_find(&failover, id)->path;
}

/* All paths answer. */
static void start_on(uint16_t active)
{
    failover.bonding = true;
    failover_set_paths(&failover, specs, spec_count);
    failover_start(&failover, failover_find(&failover, active), PEER_OURS, NOW);
    for (uint32_t id = 1; id <= spec_count; id++)
        path_confirm(path_of(id), NOW);
}

static void fall_silent(uint16_t id, usec_t since)
{
    path_of(id)->misses = PATH_MISSES_MAX;
    path_of(id)->missing_since = since;
}

/* `ids` is such as "1 3". */
static void expect_bond(usec_t now, const char *ids)
{
    struct path_set set = {0};
    bond_select(&failover, &set, now);
    char text[4 * PATHS_MAX] = "";
    for (size_t i = 0, used = 0; i < set.count; i++)
        used += (size_t)snprintf(text + used, sizeof text - used, "%s%u", i > 0 ? " " : "",
                                 set.paths[i]->id);
    ck_assert_str_eq(text, ids);
    for (const struct candidate *each = failover.candidates; each < failover.candidates + PATHS_MAX;
         each++)
        ck_assert_int_eq(each->bonded, path_set_has(&set, &each->path));
}

START_TEST(eight_links_give_one_path_each)
{
    for (unsigned i = 0; i < 16; i++)
        add_path(i / 2);
    start_on(1);
    expect_bond(NOW, "1 3 5 7 9 11 13 15");
}
END_TEST

START_TEST(the_order_is_the_callers_latest_whichever_path_is_active)
{
    for (unsigned link = 0; link < 3; link++)
        add_path(link);
    start_on(2);
    expect_bond(NOW, "1 2 3");
    failover_set_paths(&failover, (struct path_spec[]){specs[2], specs[1], specs[0]}, 3);
    expect_bond(NOW, "3 2 1");
    failover_set_paths(&failover, specs + 1, 2);
    expect_bond(NOW, "2 3");
}
END_TEST

START_TEST(a_link_has_its_active_path_or_else_its_first_that_answers)
{
    for (unsigned i = 0; i < 4; i++)
        add_path(i / 2);
    start_on(2);
    expect_bond(NOW, "2 3");
    fall_silent(3, NOW);
    expect_bond(NOW + BOND_SILENCE_MAX, "2 4");
    path_confirm(path_of(3), 2 * NOW);
    expect_bond(2 * NOW, "2 3");
}
END_TEST

START_TEST(a_path_joins_once_it_has_answered_and_leaves_with_its_carrier)
{
    add_path(0);
    start_on(1);
    add_path(1);
    failover_set_paths(&failover, specs, spec_count);
    expect_bond(NOW, "1");
    path_confirm(path_of(2), NOW);
    expect_bond(NOW, "1 2");
    specs[_i].carrier = false;
    failover_set_paths(&failover, specs, spec_count);
    expect_bond(NOW, _i == 0 ? "2" : "1");
}
END_TEST

START_TEST(a_member_outlasts_a_stall_but_a_stalled_path_does_not_join)
{
    for (unsigned link = 0; link < 3; link++)
        add_path(link);
    start_on(1);
    fall_silent(3, NOW);
    expect_bond(NOW, "1 2");
    fall_silent(2, NOW);
    expect_bond(NOW + BOND_SILENCE_MAX - 1, "1 2");
    expect_bond(NOW + BOND_SILENCE_MAX, "1");
    fall_silent(1, NOW);
    expect_bond(HOUR, "1"); /* the active path is left only for another */
}
END_TEST

START_TEST(a_metered_link_needs_a_quota)
{
    add_path(0);
    add_path(1)->metered = true;
    start_on(1);
    expect_bond(NOW, "1");
    specs[1].has_quota = true;
    failover_set_paths(&failover, specs, spec_count);
    expect_bond(NOW, "1 2");
}
END_TEST

START_TEST(a_metered_link_without_a_quota_is_bonded_only_while_it_is_the_active_one)
{
    add_path(0);
    add_path(1)->metered = true;
    add_path(2)->metered = true;
    start_on(2);
    fall_silent(1, NOW);
    expect_bond(NOW, "2");
    path_confirm(path_of(1), NOW);
    expect_bond(NOW, "1 2");
    failover.active = failover_find(&failover, 1);
    expect_bond(NOW, "1");
}
END_TEST

START_TEST(nothing_is_bonded_toward_a_server_that_cannot_bond)
{
    add_path(0);
    add_path(1);
    start_on(1);
    expect_bond(NOW, "1 2");
    failover.bonding = false;
    expect_bond(NOW, "");
}
END_TEST

START_TEST(a_list_counts_each_change_of_its_paths_their_order_or_its_mode_once)
{
    static struct path a = {.id = 7}, b = {.id = 9};
    const struct path_set sets[] = {
        {MULTIPATH_BOND, 1, {&a}},          {MULTIPATH_BOND, 2, {&a, &b}},
        {MULTIPATH_BOND, 2, {&b, &a}},      {MULTIPATH_REDUNDANT, 2, {&b, &a}},
        {MULTIPATH_REDUNDANT, 1, {&b}},     {MULTIPATH_REDUNDANT, 0, {NULL}},
        {MULTIPATH_REDUNDANT, 2, {&b, &a}},
    };
    struct bond_list list = {.serial = UINT16_MAX};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        ck_assert(bond_list_update(&list, &sets[i]));
        ck_assert(!bond_list_update(&list, &sets[i]));
        ck_assert(list.serial == i && list.mode == sets[i].mode && list.count == sets[i].count);
        for (size_t j = 0; j < list.count; j++)
            ck_assert_uint_eq(list.ids[j], sets[i].paths[j]->id);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, eight_links_give_one_path_each);
    tcase_add_test(tests, the_order_is_the_callers_latest_whichever_path_is_active);
    tcase_add_test(tests, a_link_has_its_active_path_or_else_its_first_that_answers);
    tcase_add_loop_test(tests, a_path_joins_once_it_has_answered_and_leaves_with_its_carrier, 0, 2);
    tcase_add_test(tests, a_member_outlasts_a_stall_but_a_stalled_path_does_not_join);
    tcase_add_test(tests, a_metered_link_needs_a_quota);
    tcase_add_test(tests, a_metered_link_without_a_quota_is_bonded_only_while_it_is_the_active_one);
    tcase_add_test(tests, nothing_is_bonded_toward_a_server_that_cannot_bond);
    tcase_add_test(tests, a_list_counts_each_change_of_its_paths_their_order_or_its_mode_once);
}
