/* The queue of hooks. */
#include "suite.h"

#include "../../src/cmd/dtlsvpnd/supervisor/errands.h"

/* The loop never runs, so all wait. Returns how many there was room for. */
static size_t fill(struct errands *errands, const char *owner)
{
    size_t count = 0;
    for (; !errands_are_behind(errands, owner); count++)
        errands_add(errands, owner, "/bin/true", (struct bytes){(const uint8_t *)"A=1", 4});
    return count;
}

START_TEST(one_owner_cannot_use_up_the_room_of_others)
{
    struct ev_loop *loop = ev_loop_new(0);
    struct errands *errands = errands_new(loop);
    ck_assert_uint_eq(fill(errands, "restless"), 64);
    ck_assert_uint_eq(fill(errands, "calm"), 64);
    errands_finish(errands);
    ev_loop_destroy(loop);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, one_owner_cannot_use_up_the_room_of_others);
}
