/* Fragments in any order, and the bounds on what is kept. */
#include "suite.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/packet/reassembly.h"

static struct reassembly reassembly;
static struct span whole;

static void tear_down(void)
{
    reassembly_clear(&reassembly);
}

static bool add(uint32_t id, uint16_t total, uint16_t offset, size_t size, usec_t now)
{
    static const uint8_t text[] = "0123456789";
    struct fragment fragment = {id, total, offset, {text + offset, size}};
    return reassembly_add(&reassembly, &fragment, &whole, now);
}

START_TEST(interleaved_fragments_make_their_records)
{
    ck_assert(add(1, 9, 6, 3, SECOND) && add(2, 4, 2, 2, SECOND) && add(1, 9, 0, 3, SECOND));
    ck_assert_uint_eq(whole.size, 0);
    ck_assert(add(2, 4, 0, 2, SECOND) && whole.size == 4);
    ck_assert(add(1, 9, 3, 3, SECOND) && whole.size == 9);
    ck_assert_mem_eq(whole.data, "012345678", 9);
}
END_TEST

START_TEST(fragments_that_cannot_be_right_are_refused)
{
    ck_assert(!add(1, 4, 2, 3, SECOND));
    ck_assert(!add(1, 4, 0, 0, SECOND));
    ck_assert(!add(1, PATH_MTU_MAX + 1, 0, 1, SECOND));
    ck_assert(add(1, 4, 0, 3, SECOND));
    ck_assert(!add(1, 9, 6, 1, SECOND));
    ck_assert(!add(1, 4, 0, 3, SECOND));
}
END_TEST

START_TEST(the_oldest_gives_way_and_the_rest_expire)
{
    for (uint32_t id = 0; id <= REASSEMBLIES_MAX; id++)
        ck_assert(add(id, 2, 0, 1, SECOND + id));
    ck_assert_uint_eq(reassembly.abandoned, 1);
    ck_assert(add(1, 2, 1, 1, 2 * SECOND) && whole.size == 2);
    ck_assert_uint_eq(reassembly_advance(&reassembly, 2 * SECOND), 2 * SECOND + REASSEMBLY_TIME);
    ck_assert_uint_eq(reassembly_advance(&reassembly, 2 * SECOND + REASSEMBLY_TIME), NEVER);
    ck_assert_uint_eq(reassembly.abandoned, REASSEMBLIES_MAX);
    ck_assert_ptr_null(reassembly.buffers[0].memory.data);
}
END_TEST

START_TEST(its_memory_comes_from_the_budget_and_goes_back)
{
    struct budget budget = {12};
    reassembly.budget = &budget;
    ck_assert(add(1, 9, 0, 1, SECOND) && !add(2, 4, 0, 1, SECOND) && add(3, 3, 0, 1, SECOND));
    reassembly_clear(&reassembly);
    ck_assert_uint_eq(budget.left, 12);
    reassembly.budget = NULL;
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_test(tests, its_memory_comes_from_the_budget_and_goes_back);
    tcase_add_test(tests, interleaved_fragments_make_their_records);
    tcase_add_test(tests, fragments_that_cannot_be_right_are_refused);
    tcase_add_test(tests, the_oldest_gives_way_and_the_rest_expire);
}
