/* The queue of hooks. */
#include "suite.h"

#include "daemon/supervisor/hook_runner.h"

/* The loop never runs, so all wait. Returns how many there was room for. */
static size_t fill(struct hook_runner *runner, const char *owner)
{
    size_t count = 0;
    for (; !hook_runner_is_full(runner, owner); count++)
        hook_runner_add(runner, owner, "/bin/true", (struct bytes){(const uint8_t *)"A=1", 4});
    return count;
}

START_TEST(one_owner_cannot_use_up_the_room_of_others)
{
    struct ev_loop *loop = ev_loop_new(0);
    struct hook_runner *runner = hook_runner_new(loop);
    ck_assert_uint_eq(fill(runner, "restless"), 64);
    ck_assert_uint_eq(fill(runner, "calm"), 64);
    hook_runner_finish(runner);
    ev_loop_destroy(loop);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, one_owner_cannot_use_up_the_room_of_others);
}
