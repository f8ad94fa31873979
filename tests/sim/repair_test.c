/* Retransmission and reordering between two whole ends: what is sent again, and what is not. */
#include "datagram_flow.h"

static struct world *shaped_world(struct world_options options, const char *link)
{
    options.mtu = 1400;
    struct world *world = world_new(options);
    world->links[WIFI].present = true;
    world_shape(world, CABLE, link);
    world_shape(world, WIFI, "rate=100 delay=40 buffer=1000000");
    world_run(world, 2 * SECOND);
    return world;
}

static struct datagram_flow *start_video(struct world *world, enum direction way, double mbit_s)
{
    return udp_flow_start(world, (struct traffic_route){.direction = way}, mbit_s, 1280);
}

static struct datagram_report finish(struct world *world, struct datagram_flow *flow)
{
    datagram_flow_stop(flow);
    world_run(world, 5 * SECOND);
    return datagram_flow_report(flow);
}

static uint64_t retransmitted(const struct world *world, enum direction way)
{
    return active_path(way == UP ? world_client_view(world) : world_server_view(world))
        .counts.retransmitted;
}

START_TEST(a_silent_death_under_video_both_ways_loses_and_doubles_nothing)
{
    struct world *world = shaped_world((struct world_options){0}, "rate=100 delay=10");
    double mbit_s = _i ? 50 : 20;
    struct datagram_flow *flows[] = {start_video(world, UP, mbit_s),
                                     start_video(world, DOWN, mbit_s)};
    world_run(world, 2 * SECOND);
    world_cut(world, CABLE, true);
    world_run(world, 4 * SECOND);
    for (size_t i = 0; i < COUNT_OF(flows); i++) {
        struct datagram_report report = finish(world, flows[i]);
        ck_assert(report.lost == 0 && report.doubled == 0);
        ck_assert_uint_lt(report.longest_gap, 300 * MILLISECOND);
    }
    world_free(world);
}
END_TEST

START_TEST(a_stream_arrives_whole_and_in_order_over_a_link_that_loses_and_reorders)
{
    struct world *world =
        shaped_world((struct world_options){.layers = 1 + (size_t)_i / 2}, "rate=50 delay=15");
    struct datagram_flow *flow = start_video(world, _i % 2, 10);
    world_run(world, SECOND);
    world_shape(world, CABLE, "loss=2 reorder=5 reorder-delay=8");
    world_run(world, 10 * SECOND);
    struct datagram_report report = finish(world, flow);
    ck_assert(report.lost == 0 && report.doubled == 0 && report.reordered == 0);
    ck_assert_uint_lt(retransmitted(world, _i % 2), report.sent / 20);
    world_free(world);
}
END_TEST

START_TEST(a_rekey_under_load_causes_no_retransmission)
{
    struct world *world =
        shaped_world((struct world_options){.rekey_interval = SECOND}, "rate=100 delay=30");
    struct datagram_flow *flow = start_video(world, _i, 30);
    world_run(world, 6 * SECOND);
    ck_assert_uint_eq(finish(world, flow).lost, 0);
    ck_assert_uint_ge(world->server_end.events[EVENT_KEYS_RENEWED], 5);
    ck_assert_uint_eq(retransmitted(world, _i), 0);
    world_free(world);
}
END_TEST

/* The client's heartbeats still pass, so the server has no reason to think it gone. */
static bool lose_acks(struct world *world, size_t link, enum direction direction,
                      struct bytes datagram)
{
    (void)world, (void)link;
    return direction == DOWN || datagram.size == 46 + HEARTBEAT_OVERHEAD + HEARTBEAT_PAYLOAD_SIZE;
}

START_TEST(a_client_that_never_acknowledges_gets_little_and_holds_bounded_memory_for_a_while)
{
    struct world *world = shaped_world((struct world_options){0}, "rate=100 delay=10");
    world->tap = lose_acks;
    size_t heap_before = heap_in_use();
    world->streams[DOWN].size = 1400;
    for (int i = 0; i < 300; i++) {
        stream_send(world, DOWN, 100);
        world_run(world, 10 * MILLISECOND);
    }
    ck_assert_uint_lt(world->links[CABLE].directions[DOWN].bytes, 200000);
    ck_assert_uint_lt(heap_in_use(), heap_before + 2 * (size_t)QUEUE_SIZE_MAX);

    world_run(world, 10 * MINUTE);
    const uint64_t *drops = world->server_end.drops.count;
    ck_assert_uint_eq(drops[DROP_CONGESTION] + drops[DROP_GIVEN_UP], world->streams[DOWN].sent);
    ck_assert_uint_le(heap_in_use(), heap_before + heap_margin());
    world_free(world);
}
END_TEST

/* The server first sends the oldest packets to a port that the standby's NAT has closed. */
START_TEST(packets_that_are_lost_twice_still_go_first)
{
    struct world *world = shaped_world((struct world_options){0}, "rate=80 delay=10");
    world_shape(world, WIFI, "rate=40 delay=45");
    world_rebind(world, WIFI);
    udp_flow_start(world, (struct traffic_route){.direction = UP}, 20, 1280);
    struct datagram_flow *down =
        udp_flow_start(world, (struct traffic_route){.direction = DOWN}, 20, 1280);
    world_run(world, 2 * SECOND);
    world_cut(world, CABLE, true);
    world_run(world, 2 * SECOND);
    ck_assert_uint_eq(world_active_link(world), WIFI);
    ck_assert_uint_lt(datagram_flow_report(down).longest_gap, 320 * MILLISECOND);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, packets_that_are_lost_twice_still_go_first);
    tcase_add_loop_test(tests, a_silent_death_under_video_both_ways_loses_and_doubles_nothing, 0,
                        2);
    tcase_add_loop_test(
        tests, a_stream_arrives_whole_and_in_order_over_a_link_that_loses_and_reorders, 0, 4);
    tcase_add_loop_test(tests, a_rekey_under_load_causes_no_retransmission, UP, DOWN + 1);
    tcase_add_test(
        tests, a_client_that_never_acknowledges_gets_little_and_holds_bounded_memory_for_a_while);
}
