/* Links that push back, and links that lose GSO batches. */
#include "world.h"

static struct world *world_that_is_up(uint64_t seed)
{
    struct world *world = world_new((struct world_options){.seed = seed});
    ck_assert(world_await_up(world, SECOND));
    world_run(world, SECOND);
    return world;
}

/* Offers the client's link twice its rate. Returns the share of that rate which it carried, and the
 * longest time for which its backlog would have lasted. */
static double overload(struct world *world, uint64_t mbit_s, usec_t *longest)
{
    struct link_direction *way = &world->links[CABLE].directions[UP];
    way->bytes_per_second = mbit_s * 125000;
    world_stream(world, 700 * SECOND / way->bytes_per_second, 1400);
    world->streams[DOWN].interval = 0;
    world_run(world, SECOND);
    uint64_t before = way->bytes;
    *longest = 0;
    for (size_t i = 0; i < 1000; i++) {
        world_run(world, MILLISECOND);
        *longest = later(*longest, later(way->busy_until, world->now) - world->now);
    }
    return (double)(way->bytes - before) / (double)way->bytes_per_second;
}

START_TEST(the_backlog_is_short_and_the_link_full_as_its_rate_changes)
{
    struct world *world = world_that_is_up(0);
    const uint64_t rates[] = {20, 200, 2, 100};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        usec_t longest;
        ck_assert_double_ge(overload(world, rates[i], &longest), 0.97);
        ck_assert_uint_le(longest, rates[i] == 2 ? 25 * MILLISECOND : 6 * MILLISECOND);
    }
    uint32_t missing = world_drain(world);
    ck_assert_uint_gt(missing, 0);
    ck_assert_uint_eq(missing, world->client_end.drops.count[DROP_CONGESTION]);
    world_free(world);
}
END_TEST

START_TEST(a_burst_waits_its_turn_and_none_of_it_is_lost)
{
    struct world *world = world_that_is_up(0);
    world->links[CABLE].directions[UP].bytes_per_second = 2500000;
    world->streams[UP].size = 1400;
    stream_send(world, UP, 150);
    ck_assert_uint_lt(network_backlog(&world->client_end, world->links[CABLE].socket), 20000);
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

START_TEST(the_queue_follows_a_change_of_the_tunnels_mtu)
{
    struct world *world = world_new((struct world_options){.mtu = 1280});
    ck_assert(world_await_up(world, SECOND));
    world->links[CABLE].directions[UP].bytes_per_second = 2500000;
    world->streams[UP].size = 1280;
    stream_send(world, UP, 50);
    world->options.mtu = 1400;
    world_register(world, true, (struct prefixes){0});
    world_run(world, SECOND);
    ck_assert_uint_eq(world->settings.mtu, 1400);
    world->streams[UP].size = 1400;
    stream_send(world, UP, 150);
    ck_assert_uint_lt(network_backlog(&world->client_end, world->links[CABLE].socket), 100000);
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
    send_bursts(world, size, 3 * SECOND);
    world_restart_count(world);
    send_bursts(world, size, 3 * SECOND);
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
    tcase_add_test(tests, the_backlog_is_short_and_the_link_full_as_its_rate_changes);
    tcase_add_test(tests, a_burst_waits_its_turn_and_none_of_it_is_lost);
    tcase_add_test(tests, the_queue_follows_a_change_of_the_tunnels_mtu);
    tcase_add_test(tests, what_waits_behind_a_stuck_link_leaves_by_the_next);
    tcase_add_loop_test(tests, an_end_whose_batches_vanish_gives_them_up_and_says_so_once, 0, 4);
    tcase_add_loop_test(tests, loss_an_outage_and_a_shrinking_mtu_are_not_taken_for_that, 0, 10);
}
