/* When a link is left for being slow, and when it is kept. */
#include "datagram_flow.h"
#include "tcp_flow.h"

#define FAST_LINK "rate=20 delay=10 buffer=100000"
#define STANDBY   "rate=12 delay=40 buffer=200000"

static struct world *world_with_standby(size_t standby, const char *settings)
{
    struct world *world = world_new((struct world_options){.mtu = 1400});
    world->links[standby].present = true;
    world_shape(world, CABLE, FAST_LINK);
    world_shape(world, standby, settings);
    world_run(world, 10 * SECOND);
    return world;
}

static struct tcp_flow *start_transfer(struct world *world, enum direction direction)
{
    return tcp_flow_start(world, (struct traffic_route){.direction = direction},
                          (struct tcp_options){0});
}

static uint64_t bytes_on(const struct world *world, size_t link)
{
    return world->links[link].directions[UP].bytes + world->links[link].directions[DOWN].bytes;
}

static uint64_t handovers(const struct world *world)
{
    return world_client_view(world).counts.handovers;
}

static const char *const fades[] = {
    "rate=0.5",             /* the buffer now holds seconds */
    "rate=0.5 buffer=3000", /* or next to nothing */
    "rate=0.5 buffer=20000",
    "rate=0.08 buffer=5000",
};

START_TEST(a_link_that_fades_under_a_transfer_is_left_until_it_recovers)
{
    size_t standby = _i / 2 % 2 ? CELL : WIFI;
    struct world *world = world_with_standby(standby, STANDBY);
    struct tcp_flow *flow = start_transfer(world, _i % 2);
    world_run(world, 5 * SECOND);
    world_shape(world, CABLE, fades[_i / 4]);
    world_run(world, 5 * SECOND);
    ck_assert_uint_eq(world_active_link(world), standby);

    uint64_t before = tcp_flow_report(flow).bytes;
    world_run(world, 20 * SECOND);
    ck_assert_uint_gt((tcp_flow_report(flow).bytes - before) * 8 / 20, 9000000);
    ck_assert_uint_eq(handovers(world), 1);

    world_shape(world, CABLE, FAST_LINK);
    world_run(world, 20 * SECOND);
    ck_assert_uint_eq(world_active_link(world), CABLE);
    ck_assert_uint_eq(handovers(world), 2);
    world_free(world);
}
END_TEST

/* All that TCP will send then lies in the link's buffer, and nothing waits in ours. */
START_TEST(a_link_is_left_although_its_buffer_has_taken_the_whole_transfer)
{
    struct world *world = world_with_standby(WIFI, STANDBY);
    world_shape(world, CABLE, "buffer=1000000");
    tcp_flow_start(world, (struct traffic_route){.direction = _i % 2},
                   (struct tcp_options){.receive_window = _i / 2 ? 60000 : 120000});
    world_run(world, 5 * SECOND);
    world_shape(world, CABLE, "rate=0.25");
    world_run(world, 5 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    world_free(world);
}
END_TEST

START_TEST(the_handover_says_how_slow_the_link_was)
{
    struct world *world = world_with_standby(WIFI, STANDBY);
    start_transfer(world, _i);
    world_run(world, 5 * SECOND);
    world_shape(world, CABLE, "rate=0.5");
    for (int i = 0; i < 500 && handovers(world) == 0; i++)
        world_run(world, 10 * MILLISECOND);
    ck_assert_str_eq(cause_name(world->client_end.last_cause), "too_slow");
    char *unit;
    ck_assert_double_eq_tol(strtod(world->client_end.last_reason, &unit), 0.5, 0.06);
    ck_assert_str_eq(unit, _i == UP ? " Mbit/s to the server" : " Mbit/s from the server");
    world_free(world);
}
END_TEST

START_TEST(a_link_that_is_merely_slower_is_kept_and_the_standby_left_in_peace)
{
    size_t standby = _i / 2 ? CELL : WIFI;
    struct world *world = world_with_standby(standby, "rate=100 delay=10");
    world_shape(world, CABLE, "rate=3");
    uint64_t before = bytes_on(world, standby);
    start_transfer(world, _i % 2);
    world_run(world, MINUTE);
    ck_assert_uint_eq(handovers(world), 0);
    ck_assert_uint_le(bytes_on(world, standby) - before, standby == CELL ? 0 : 1000);
    world_free(world);
}
END_TEST

START_TEST(a_faded_link_is_kept_while_it_carries_all_that_there_is)
{
    struct world *world = world_with_standby(WIFI, STANDBY);
    world_shape(world, CABLE, "rate=0.5");
    call_flow_start(world, (struct traffic_route){.direction = _i});
    world_run(world, MINUTE);
    ck_assert_uint_eq(handovers(world), 0);
    world_free(world);
}
END_TEST

/* A metered link cannot be measured without trying it, but once is enough. */
START_TEST(a_faded_link_is_kept_if_the_standby_is_no_better)
{
    size_t standby = _i / 2 ? CELL : WIFI;
    struct world *world = world_with_standby(standby, "rate=0.4 delay=40 buffer=20000");
    world_shape(world, CABLE, "rate=0.5 buffer=20000");
    start_transfer(world, _i % 2);
    world_run(world, 5 * MINUTE);
    ck_assert_uint_eq(world_active_link(world), CABLE);
    ck_assert_uint_le(handovers(world), standby == CELL ? 2 : 0);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_link_that_fades_under_a_transfer_is_left_until_it_recovers, 0,
                        4 * (int)COUNT_OF(fades));
    tcase_add_loop_test(tests, a_link_is_left_although_its_buffer_has_taken_the_whole_transfer, 0,
                        4);
    tcase_add_loop_test(tests, the_handover_says_how_slow_the_link_was, UP, DOWN + 1);
    tcase_add_loop_test(tests, a_link_that_is_merely_slower_is_kept_and_the_standby_left_in_peace,
                        0, 4);
    tcase_add_loop_test(tests, a_faded_link_is_kept_while_it_carries_all_that_there_is, UP,
                        DOWN + 1);
    tcase_add_loop_test(tests, a_faded_link_is_kept_if_the_standby_is_no_better, 0, 4);
}
