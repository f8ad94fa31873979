/* The simulation's own instruments: its TCP, its datagram flows and its clocks. */
#include "scenario.h"

static struct scenario_measures direct(const char *link, enum tcp_algorithm algorithm)
{
    struct scenario scenario = {.seed = 1, .duration = 20 * SECOND, .tcp.algorithm = algorithm};
    scenario_shape(&scenario, "%s", link);
    return scenario_measure(&scenario, false);
}

START_TEST(cubic_fills_a_buffer_and_bbr_only_the_link)
{
    struct scenario_measures cubic = direct("rate=10 delay=20 queue=300", TCP_CUBIC);
    struct scenario_measures bbr = direct("rate=10 delay=20 queue=300", TCP_BBR);
    ck_assert_double_gt(cubic.goodput_mbit_s, 9.3);
    ck_assert_double_gt(bbr.goodput_mbit_s, 9);
    ck_assert_uint_gt(cubic.ping.median, 240 * MILLISECOND);
    ck_assert_uint_lt(bbr.ping.median, 80 * MILLISECOND);
    ck_assert_uint_eq(cubic.tcp.timeouts, 0);
}
END_TEST

/* Linux's CUBIC gets about 1.6 Mbit/s at this loss and round trip. */
START_TEST(random_loss_slows_cubic_as_on_linux_and_bbr_hardly)
{
    ck_assert_double_eq_tol(direct("rate=10 delay=25 up-loss=2", TCP_CUBIC).goodput_mbit_s, 1.6,
                            0.4);
    ck_assert_double_gt(direct("rate=10 delay=25 up-loss=2", TCP_BBR).goodput_mbit_s, 8);
}
END_TEST

START_TEST(a_needless_timeout_is_undone_and_a_real_one_repairs)
{
    struct scenario_measures stall =
        direct("rate=10 delay=20 buffer=9000000 stall=3000 stall-after=2000", TCP_CUBIC);
    ck_assert(stall.tcp.timeouts > 0 && stall.tcp.undos == 1 && stall.tcp.retransmissions < 10);
    struct scenario_measures outage =
        direct("rate=10 delay=20 outage=1000 outage-after=2000", TCP_CUBIC);
    ck_assert(outage.tcp.timeouts > 0 && outage.tcp.undos == 0 && outage.goodput_mbit_s > 8);
}
END_TEST

START_TEST(rack_learns_to_wait_for_reordered_segments)
{
    ck_assert_double_gt(
        direct("rate=10 delay=20 reorder=2 reorder-delay=15", TCP_CUBIC).goodput_mbit_s, 9);
}
END_TEST

START_TEST(a_stream_counts_what_the_link_did_to_it)
{
    struct world *world = world_new((struct world_options){.seed = 1});
    ck_assert(world_await_up(world, SECOND));
    world_run(world, SECOND);
    world_shape(world, WIFI, "delay=10 loss=5 reorder=5 reorder-delay=200");
    struct traffic_route route = {.outside = true, .link = WIFI};
    struct datagram_flow *flow = udp_flow_start(world, route, 1, 125);
    world_run(world, SECOND);
    world_shape(world, WIFI, "loss=0 reorder=0");
    world_run(world, SECOND);
    datagram_flow_stop(flow);
    world_run(world, SECOND);
    struct datagram_report report = datagram_flow_report(flow);
    const struct link_counters *link = &world->links[WIFI].models[UP].counters;
    ck_assert(report.sent == 2001 && report.lost > 0 && report.late > 0);
    ck_assert_uint_eq(report.lost, link->lost);
    ck_assert_uint_eq(report.late, link->reordered);
    ck_assert_uint_eq(report.reordered, link->reordered);
    ck_assert_uint_eq(report.median, 10 * MILLISECOND);
    world_free(world);
}
END_TEST

START_TEST(flows_cross_the_tunnel_both_ways_whatever_the_servers_clock_shows)
{
    struct world *world = world_new((struct world_options){
        .mtu = 1400, .server_clock_offset = -(int64_t)MINUTE, .server_clock_ppm = _i ? 500 : -500});
    world_shape(world, CABLE, "rate=10 delay=10");
    ck_assert(world_await_up(world, SECOND));
    struct tcp_flow *flows[2];
    for (enum direction way = UP; way <= DOWN; way++)
        flows[way] = tcp_flow_start(world, (struct traffic_route){.direction = way},
                                    (struct tcp_options){.receive_window = 100000});
    world_run(world, HOUR + 4 * SECOND - world->now);
    ck_assert_uint_eq(world_server_now(world) + MINUTE, _i ? world->now + 2000 : world->now - 2000);
    for (enum direction way = UP; way <= DOWN; way++)
        ck_assert_uint_gt(tcp_flow_report(flows[way]).bytes, 2500000);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, cubic_fills_a_buffer_and_bbr_only_the_link);
    tcase_add_test(tests, random_loss_slows_cubic_as_on_linux_and_bbr_hardly);
    tcase_add_test(tests, a_needless_timeout_is_undone_and_a_real_one_repairs);
    tcase_add_test(tests, rack_learns_to_wait_for_reordered_segments);
    tcase_add_test(tests, a_stream_counts_what_the_link_did_to_it);
    tcase_add_loop_test(tests, flows_cross_the_tunnel_both_ways_whatever_the_servers_clock_shows, 0,
                        2);
}
