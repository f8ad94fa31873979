/* Links that push back, and links that lose GSO batches. */
#include "world.h"

static struct world *world_that_is_up(uint64_t seed)
{
    struct world *world = world_new((struct world_options){.seed = seed});
    ck_assert(world_await_up(world, SECOND));
    world_run(world, SECOND);
    return world;
}

START_TEST(a_burst_waits_its_turn_and_none_of_it_is_lost)
{
    struct world *world = world_that_is_up(0);
    world->links[CABLE].directions[UP].bytes_per_second = 2500000;
    world->streams[UP].size = 1400;
    stream_send(world, UP, 150);
    ck_assert_uint_lt(world->links[CABLE].directions[UP].busy_until - world->now, 30 * MILLISECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

START_TEST(what_waits_behind_a_stuck_link_leaves_by_the_next)
{
    struct world *world = world_with_three_links((struct world_options){0});
    world_stream(world, 2 * MILLISECOND, 1000);
    world_run(world, SECOND);
    world->links[CABLE].directions[UP].bytes_per_second = 100;
    world_run(world, 2 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

static void send_bursts(struct world *world, size_t size, usec_t duration)
{
    for (usec_t end = world->now + duration; world->now < end; world_run(world, 50 * MILLISECOND)) {
        for (enum direction direction = UP; direction <= DOWN; direction++) {
            world->streams[direction].size = size;
            stream_send(world, direction, 4);
            stream_send(world, direction, 1);
        }
    }
}

START_TEST(an_end_whose_batches_vanish_gives_them_up_and_says_so_once)
{
    struct world *world = world_that_is_up(0);
    enum direction direction = _i & 1 ? DOWN : UP;
    size_t size = _i & 2 ? 100 : 1400;
    send_bursts(world, size, SECOND);
    world->links[CABLE].directions[direction].loses_batches = true;
    send_bursts(world, size, 6 * SECOND);
    ck_assert_uint_eq(world_drain(world), 0);
    ck_assert_uint_eq(world->client_end.events[EVENT_OFFLOAD_OFF], direction == UP);
    ck_assert_uint_eq(world->server_end.events[EVENT_OFFLOAD_OFF], direction == DOWN);
    world_free(world);
}
END_TEST

START_TEST(loss_an_outage_and_a_shrinking_mtu_are_not_taken_for_that)
{
    struct world *world = world_that_is_up((uint64_t)_i);
    world->links[CABLE].delay = (usec_t)_i * 10 * MILLISECOND + MILLISECOND;
    world_set_loss(world, CABLE, 0.3);
    send_bursts(world, 1400, 20 * SECOND);
    world_set_loss(world, CABLE, 0);
    world_cut(world, CABLE, true);
    send_bursts(world, 1400, 5 * SECOND);
    world_cut(world, CABLE, false);
    send_bursts(world, 1400, 40 * SECOND);
    world_set_mtu(world, CABLE, 1300);
    send_bursts(world, 1400, 10 * SECOND);
    ck_assert_uint_eq(world->client_end.events[EVENT_OFFLOAD_OFF], 0);
    ck_assert_uint_eq(world->server_end.events[EVENT_OFFLOAD_OFF], 0);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_burst_waits_its_turn_and_none_of_it_is_lost);
    tcase_add_test(tests, what_waits_behind_a_stuck_link_leaves_by_the_next);
    tcase_add_loop_test(tests, an_end_whose_batches_vanish_gives_them_up_and_says_so_once, 0, 4);
    tcase_add_loop_test(tests, loss_an_outage_and_a_shrinking_mtu_are_not_taken_for_that, 0, 10);
}
