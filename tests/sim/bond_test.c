/* Several links at once: their sum, the order in which they fill, and calls on two of them. */
#include "scenario.h"

#include "dtlsvpn/base/timers.h"

static const char *const links[LINK_COUNT] = {"rate=5 delay=10 buffer=100000",
                                              "rate=5 delay=40 buffer=100000",
                                              "rate=5 delay=25 buffer=100000"};

/* The third link is metered. */
static struct world *world_of(struct world_options options, bool has_quota)
{
    options.mtu = 1400;
    struct world *world = world_new(options);
    world->links[CELL].has_quota = has_quota;
    for (size_t i = 0; i < LINK_COUNT; i++) {
        world->links[i].present = true;
        world_shape(world, i, links[i]);
    }
    world_run(world, 10 * SECOND);
    return world;
}

static struct world *bonded_world(bool has_quota)
{
    return world_of((struct world_options){.multipath = MULTIPATH_BOND}, has_quota);
}

static struct traffic_route toward(int direction)
{
    return (struct traffic_route){.direction = direction % 2};
}

struct usage {
    double mbit_s[LINK_COUNT]; /* in both directions together */
    double goodput;
};

static double bytes_on(const struct world *world, size_t link)
{
    return (double)(world->links[link].directions[UP].bytes +
                    world->links[link].directions[DOWN].bytes);
}

/* `flow` may be NULL. */
static struct usage run_for(struct world *world, const struct tcp_flow *flow, usec_t duration)
{
    struct usage usage = {.goodput = flow ? (double)tcp_flow_report(flow).bytes : 0};
    for (size_t i = 0; i < LINK_COUNT; i++)
        usage.mbit_s[i] = bytes_on(world, i);
    world_run(world, duration);
    for (size_t i = 0; i < LINK_COUNT; i++)
        usage.mbit_s[i] = 8 * (bytes_on(world, i) - usage.mbit_s[i]) / (double)duration;
    if (flow)
        usage.goodput =
            8 * ((double)tcp_flow_report(flow).bytes - usage.goodput) / (double)duration;
    return usage;
}

static size_t active_paths(struct peer_view view)
{
    size_t count = 0;
    for (size_t i = 0; i < view.path_count; i++)
        count += view.paths[i].state == PATH_ACTIVE;
    return count;
}

static void expect_active_paths(const struct world *world, size_t count)
{
    ck_assert_uint_eq(active_paths(world_client_view(world)), count);
    ck_assert_uint_eq(active_paths(world_server_view(world)), count);
}

static struct datagram_report finish(struct world *world, struct datagram_flow *flow)
{
    datagram_flow_stop(flow);
    world_run(world, 5 * SECOND);
    struct datagram_report report = datagram_flow_report(flow);
    world_free(world);
    return report;
}

START_TEST(one_transfer_gets_the_sum_of_three_links)
{
    struct world *world = bonded_world(true);
    expect_active_paths(world, 3);
    ck_assert_int_eq(world_server_view(world).multipath, MULTIPATH_BOND);
    struct tcp_flow *flow = tcp_flow_start(world, toward(_i), (struct tcp_options){0});
    ck_assert_double_gt(run_for(world, flow, 20 * SECOND).goodput, 12.5);
    ck_assert_uint_eq(tcp_flow_report(flow).timeouts, 0);
    world_free(world);
}
END_TEST

START_TEST(links_fill_in_order_of_preference_and_only_as_far_as_needed)
{
    struct world *world = bonded_world(true);
    bool needs_two = _i / 2;
    struct datagram_flow *flow = udp_flow_start(world, toward(_i), needs_two ? 7 : 3.5, 1200);
    world_run(world, 5 * SECOND);
    struct usage usage = run_for(world, NULL, 20 * SECOND);
    ck_assert_double_gt(usage.mbit_s[CABLE], needs_two ? 4.7 : 3.5);
    ck_assert_double_lt(usage.mbit_s[WIFI], needs_two ? 3.2 : 0.01);
    ck_assert_double_lt(usage.mbit_s[CELL], 0.1);
    struct datagram_report report = finish(world, flow);
    ck_assert(report.lost == 0 && report.doubled == 0);
    ck_assert_uint_lt(report.reordered, 10); /* the first few pass for a sparse flow's */
}
END_TEST

START_TEST(a_stream_stays_in_order_while_its_backlog_drains)
{
    struct world *world = bonded_world(false);
    struct datagram_flow *flow = udp_flow_start(world, toward(_i), 6, 1200);
    world_run(world, 3 * SECOND);
    uint32_t reordered = datagram_flow_report(flow).reordered;
    world_shape(world, CABLE, "rate=1");
    world_shape(world, WIFI, "rate=1");
    world_run(world, 500 * MILLISECOND);
    ck_assert_uint_eq(finish(world, flow).reordered, reordered);
}
END_TEST

enum change { DIES, LOSES_CARRIER, GOES, REBINDS, GETS_ADDRESS, MTU_SHRINKS, CHANGE_COUNT };

static void change_link(struct world *world, size_t link, enum change change, bool undo)
{
    if (change == DIES)
        world_cut(world, link, !undo);
    else if (change == REBINDS)
        world_rebind(world, link);
    else if (change == GETS_ADDRESS)
        world_readdress(world, link);
    else if (change == MTU_SHRINKS)
        world_set_mtu(world, link, undo ? SIZE_MAX : 1200);
    world->links[link].carrier = undo || change != LOSES_CARRIER;
    world->links[link].present = undo || change != GOES;
    world_update_paths(world);
}

START_TEST(links_leave_and_join_under_load_with_nothing_lost_or_out_of_order)
{
    size_t link = (size_t)_i / 2 % 2;
    enum change change = _i / 4;
    struct world *world = bonded_world(true);
    struct datagram_flow *flow = udp_flow_start(world, toward(_i), 6, 1200);
    world_run(world, 3 * SECOND);
    uint32_t reordered = datagram_flow_report(flow).reordered;
    change_link(world, link, change, false);
    world_run(world, 6 * SECOND);
    expect_active_paths(world, change <= GOES ? 2 : 3);
    change_link(world, link, change, true);
    world_run(world, 6 * SECOND);
    expect_active_paths(world, 3);
    ck_assert_double_gt(run_for(world, NULL, 2 * SECOND).mbit_s[link], 1);
    ck_assert_uint_eq(world->client_end.events[EVENT_STALLED], 0);
    ck_assert_uint_eq(world->client_end.events[EVENT_PATH_DOWN], change <= GOES);
    struct datagram_report report = finish(world, flow);
    ck_assert(report.lost == 0 && report.doubled == 0 && report.reordered == reordered);
    ck_assert_uint_lt(report.longest_gap, 250 * MILLISECOND);
}
END_TEST

START_TEST(a_link_is_used_again_once_its_old_port_has_closed)
{
    struct world *world = bonded_world(false);
    struct tcp_flow *flow = tcp_flow_start(world, toward(DOWN), (struct tcp_options){0});
    world_run(world, 3 * SECOND);
    world->links[_i].lingering = world->links[_i].mapping;
    world_rebind(world, (size_t)_i);
    world_run(world, 40 * SECOND);
    world->links[_i].lingering = 0;
    world_run(world, 4 * SECOND);
    ck_assert_double_gt(run_for(world, flow, 5 * SECOND).goodput, 7.5);
    world_free(world);
}
END_TEST

START_TEST(bbr_fills_a_second_link_although_that_is_slower)
{
    struct scenario scenario = scenario_named("bond-unequal", 1, NULL);
    scenario.direction = _i;
    scenario.tcp.algorithm = TCP_BBR;
    scenario.duration = 5 * SECOND;
    ck_assert_double_gt(scenario_measure(&scenario, true).goodput_mbit_s, 58);
}
END_TEST

START_TEST(a_transfer_that_fits_the_preferred_link_stays_there_however_late_that_is)
{
    static const char *const settings[] = {"rate=50", "rate=50 delay=100 buffer=2000000",
                                           "rate=50 delay=300 buffer=2000000"};
    struct world *world = bonded_world(true);
    world_shape(world, CABLE, settings[_i / 2]);
    world_run(world, MINUTE);
    tcp_flow_start(world, toward(_i), (struct tcp_options){.receive_window = 20000});
    udp_flow_start(world, toward(_i), 1, 1200);
    ping_flow_start(world, toward(UP), SECOND);
    world_run(world, 10 * SECOND);
    struct usage usage = run_for(world, NULL, 20 * SECOND);
    ck_assert_double_lt(usage.mbit_s[WIFI] + usage.mbit_s[CELL], _i < 2 ? 0.03 : 0.25);
    world_free(world);
}
END_TEST

START_TEST(a_transfer_makes_room_for_a_call_on_links_that_fade)
{
    struct scenario scenario = scenario_named("bond-fading", 1 + (uint64_t)_i, NULL);
    scenario.with_call = true;
    scenario.duration = 20 * SECOND;
    struct scenario_result result = scenario_run(scenario);
    ck_assert_uint_eq(result.tunnel.datagrams.lost, 0);
    ck_assert_uint_lt(result.tunnel.datagrams.late, result.direct.datagrams.late / 4);
}
END_TEST

START_TEST(a_call_hardly_notices_that_a_link_dies)
{
    struct world *world = bonded_world(false);
    struct datagram_flow *call = call_flow_start(world, toward(_i));
    world_run(world, 3 * SECOND);
    world_cut(world, CABLE, true);
    world_run(world, 10 * SECOND);
    ck_assert_uint_eq(world->client_end.events[EVENT_PATH_DOWN], 1);
    struct datagram_report report = finish(world, call);
    ck_assert(report.lost == 0 && report.doubled == 0);
    ck_assert_uint_le(report.longest_gap, 55 * MILLISECOND);
}
END_TEST

START_TEST(a_call_takes_two_links_and_no_more_even_beside_a_transfer)
{
    struct world *world = bonded_world(true);
    struct datagram_flow *call = call_flow_start(world, toward(_i));
    struct usage usage = run_for(world, NULL, 5 * SECOND);
    ck_assert(usage.mbit_s[CABLE] > 0.1 && usage.mbit_s[CELL] > 0.1 && usage.mbit_s[WIFI] < 0.01);
    tcp_flow_start(world, toward(_i), (struct tcp_options){0});
    world_run(world, 5 * SECOND);
    world_cut(world, CABLE, true);
    world_run(world, 5 * SECOND);
    struct datagram_report report = finish(world, call);
    ck_assert(report.lost == 0 && report.doubled == 0 && report.late == 0);
}
END_TEST

START_TEST(redundant_sends_everything_on_all_links)
{
    struct world *world = world_of((struct world_options){.multipath = MULTIPATH_REDUNDANT}, true);
    struct datagram_flow *flow = udp_flow_start(world, toward(_i), 2, 1200);
    struct usage usage = run_for(world, NULL, 5 * SECOND);
    for (size_t i = 0; i < LINK_COUNT; i++)
        ck_assert_double_gt(usage.mbit_s[i], 2);
    world_cut(world, CABLE, true);
    world_cut(world, CELL, true);
    world_run(world, 5 * SECOND);
    struct datagram_report report = finish(world, flow);
    ck_assert(report.lost == 0 && report.doubled == 0);
    ck_assert_uint_le(report.longest_gap, 40 * MILLISECOND);
}
END_TEST

START_TEST(copies_give_way_to_a_stream_that_needs_all_links)
{
    struct world *world = world_of((struct world_options){.multipath = MULTIPATH_REDUNDANT}, true);
    struct datagram_flow *flow = udp_flow_start(world, toward(_i), 11.5, 1200);
    world_run(world, 20 * SECOND);
    struct datagram_report report = finish(world, flow);
    ck_assert_uint_eq(report.lost, 0);
    ck_assert_uint_lt(report.percentile_95, 200 * MILLISECOND);
}
END_TEST

START_TEST(copies_stop_on_links_that_cannot_carry_them)
{
    struct world *world = bonded_world(false);
    const char *buffer = _i / 2 ? "buffer=3000" : "buffer=100000";
    for (size_t i = 0; i < CELL; i++) {
        world_shape(world, i, "rate=0.11");
        world_shape(world, i, buffer);
    }
    struct datagram_flow *call = call_flow_start(world, toward(_i));
    world_run(world, MINUTE);
    struct datagram_report report = finish(world, call);
    ck_assert_uint_eq(report.lost, 0);
    ck_assert_uint_lt(report.percentile_95, 400 * MILLISECOND);
}
END_TEST

START_TEST(a_metered_link_without_a_quota_is_taken_only_while_no_other_works)
{
    struct world *world = world_of(
        (struct world_options){.multipath = _i / 2 ? MULTIPATH_REDUNDANT : MULTIPATH_BOND}, false);
    struct tcp_flow *flow = tcp_flow_start(world, toward(_i), (struct tcp_options){0});
    call_flow_start(world, toward(_i));
    ck_assert_double_eq(run_for(world, flow, 10 * SECOND).mbit_s[CELL], 0);
    world_cut(world, CABLE, true);
    ck_assert_double_lt(run_for(world, flow, 5 * SECOND).mbit_s[CELL], 0.002);
    world_cut(world, WIFI, true);
    world_run(world, 3 * SECOND);
    ck_assert_double_gt(run_for(world, flow, 5 * SECOND).goodput, 3.5);
    world_cut(world, WIFI, false);
    world_run(world, 8 * SECOND);
    struct usage usage = run_for(world, flow, 5 * SECOND);
    ck_assert(usage.goodput > 3.5 && usage.mbit_s[CELL] < 0.002);
    world_free(world);
}
END_TEST

START_TEST(a_bond_outlasts_rekeys_an_outage_and_a_restart_of_the_server)
{
    struct world *world = world_of(
        (struct world_options){.multipath = MULTIPATH_BOND, .rekey_interval = 7 * SECOND}, true);
    struct tcp_flow *flow = tcp_flow_start(world, toward(_i), (struct tcp_options){0});
    ck_assert_double_gt(run_for(world, flow, 20 * SECOND).goodput, 12);
    for (int dead = 1; dead >= 0; dead--) {
        for (size_t i = 0; i < LINK_COUNT; i++)
            world_cut(world, i, dead);
        world_run(world, 8 * SECOND);
    }
    ck_assert_double_gt(run_for(world, flow, 5 * SECOND).goodput, 9);
    world_kill_server(world);
    world_start_server(world);
    world_run(world, 15 * SECOND);
    expect_active_paths(world, 3);
    ck_assert_double_gt(run_for(world, flow, 5 * SECOND).goodput, 9);
    world_free(world);
}
END_TEST

START_TEST(an_idle_bond_sends_only_keepalives)
{
    struct world *world = bonded_world(true);
    struct datagram_flow *flow = udp_flow_start(world, toward(_i), 12, 1200);
    world_run(world, 3 * SECOND);
    datagram_flow_stop(flow);
    world_run(world, 10 * SECOND);
    struct usage usage = run_for(world, NULL, HOUR / 2);
    for (size_t i = 0; i < LINK_COUNT; i++)
        ck_assert_double_lt(usage.mbit_s[i] / 8 * 86400, 0.9); /* MB in a day */
    expect_active_paths(world, 3);
    world_free(world);
}
END_TEST

/* It takes some tenths of a second to find out that a link is bad, and these runs are short. */
START_TEST(a_bad_link_does_a_good_one_no_harm)
{
    struct scenario scenario = scenario_named("bond-bad", (uint64_t)_i, NULL);
    scenario.duration = 10 * SECOND;
    struct scenario_result result = scenario_run(scenario);
    ck_assert_double_gt(result.tunnel.goodput_mbit_s, 0.9 * result.direct.goodput_mbit_s);
}
END_TEST

START_TEST(two_paths_through_one_bottleneck_count_as_one)
{
    struct scenario scenario = scenario_named(_i / 2 ? "rival-before" : "bloated", 1, NULL);
    scenario.direction = _i % 2;
    scenario.multipath = MULTIPATH_BOND;
    scenario.others_share_link = true;
    strcpy(scenario.others[0], "seed=1");
    struct scenario_result result = scenario_run(scenario);
    ck_assert_double_gt(result.tunnel.goodput_mbit_s, _i / 2 ? 4 : 17);
    ck_assert_double_lt(result.tunnel.goodput_mbit_s, 1.3 * result.direct.goodput_mbit_s);
    ck_assert_uint_lt(result.tunnel.ping.median, result.direct.ping.median * 5 / 4);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, one_transfer_gets_the_sum_of_three_links, UP, DOWN + 1);
    tcase_add_loop_test(tests, links_fill_in_order_of_preference_and_only_as_far_as_needed, 0, 4);
    tcase_add_loop_test(tests, a_stream_stays_in_order_while_its_backlog_drains, UP, DOWN + 1);
    tcase_add_loop_test(tests, links_leave_and_join_under_load_with_nothing_lost_or_out_of_order, 0,
                        4 * CHANGE_COUNT);
    tcase_add_loop_test(tests, a_link_is_used_again_once_its_old_port_has_closed, CABLE, WIFI + 1);
    tcase_add_loop_test(tests, bbr_fills_a_second_link_although_that_is_slower, UP, DOWN + 1);
    tcase_add_loop_test(
        tests, a_transfer_that_fits_the_preferred_link_stays_there_however_late_that_is, 0, 6);
    tcase_add_loop_test(tests, a_transfer_makes_room_for_a_call_on_links_that_fade, 0, 3);
    tcase_add_loop_test(tests, a_call_hardly_notices_that_a_link_dies, UP, DOWN + 1);
    tcase_add_loop_test(tests, a_call_takes_two_links_and_no_more_even_beside_a_transfer, UP,
                        DOWN + 1);
    tcase_add_loop_test(tests, redundant_sends_everything_on_all_links, UP, DOWN + 1);
    tcase_add_loop_test(tests, copies_give_way_to_a_stream_that_needs_all_links, UP, DOWN + 1);
    tcase_add_loop_test(tests, copies_stop_on_links_that_cannot_carry_them, 0, 4);
    tcase_add_loop_test(tests, a_metered_link_without_a_quota_is_taken_only_while_no_other_works, 0,
                        4);
    tcase_add_loop_test(tests, a_bond_outlasts_rekeys_an_outage_and_a_restart_of_the_server, UP,
                        DOWN + 1);
    tcase_add_loop_test(tests, an_idle_bond_sends_only_keepalives, UP, DOWN + 1);
    tcase_add_loop_test(tests, a_bad_link_does_a_good_one_no_harm, 0, 10);
    tcase_add_loop_test(tests, two_paths_through_one_bottleneck_count_as_one, 0, 4);
}
