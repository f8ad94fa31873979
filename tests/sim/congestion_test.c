/* The congestion controller under TCP, on each kind of link. Time is simulated, so the figures are
 * the same on every machine. link_survey runs the same families with many more seeds. */
#include "scenario.h"

static struct scenario scenario_for(const char *family, uint64_t seed, enum direction direction)
{
    struct scenario scenario = scenario_named(family, seed, NULL);
    scenario.direction = direction;
    return scenario;
}

START_TEST(a_deep_buffer_stays_nearly_empty_at_full_rate_whatever_the_clocks_do)
{
    struct scenario scenario = scenario_for("bloated", 1, _i % 2);
    scenario.server_clock_ppm = (double[]){0, 500, -500}[_i / 2];
    struct scenario_measures measures = scenario_measure(&scenario, true);
    ck_assert_double_gt(measures.goodput_mbit_s, 17);
    ck_assert_uint_lt(measures.ping.median, 65 * MILLISECOND);
    ck_assert_double_eq(measures.dropped_share, 0);
}
END_TEST

START_TEST(a_radios_loss_is_hidden_from_tcp)
{
    struct scenario scenario = scenario_for("lossy", 1, _i);
    ck_assert_double_gt(scenario_measure(&scenario, true).goodput_mbit_s, 35);
}
END_TEST

START_TEST(a_call_loses_nothing_on_a_lossy_link_and_waits_for_no_repair)
{
    struct scenario_result result = scenario_run(scenario_for("call", 1, _i));
    const struct datagram_report *call = &result.tunnel.datagrams;
    ck_assert_uint_gt(result.direct.datagrams.lost, call->sent / 20);
    ck_assert(call->lost == 0 && call->doubled == 0 && call->reordered > 0);
    ck_assert_uint_lt(call->median, call->least + MILLISECOND);
}
END_TEST

START_TEST(a_rival_in_the_same_buffer_neither_starves_us_nor_is_starved)
{
    struct scenario scenario = scenario_for(_i / 2 ? "rival-before" : "rival-after", 1, _i % 2);
    double share = scenario_measure(&scenario, true).rival_share;
    ck_assert_msg(share > 0.2 && share < 0.8, "the rival has %.2f", share);
}
END_TEST

START_TEST(a_flood_from_inside_is_dropped_by_us_and_not_by_the_link)
{
    static const char *const links[] = {"rate=10 delay=20 buffer=500000",
                                        "rate=10 delay=20 buffer=15000",
                                        "rate=100 delay=20 police=10 police-burst=50000"};
    struct scenario scenario = scenario_for("custom", 1, _i % 2);
    scenario_shape(&scenario, "%s", links[_i / 2]);
    scenario.load = LOAD_UDP;
    scenario.udp_mbit_s = 30;
    struct scenario_measures measures = scenario_measure(&scenario, true);
    ck_assert_double_lt(measures.dropped_share, 0.1);
    ck_assert_double_gt(measures.goodput_mbit_s, 8);
    ck_assert_uint_lt(measures.ping.median, 70 * MILLISECOND);
}
END_TEST

static const char *const harmless_families[] = {
    "steady", "shallow",    "policer", "random-loss",   "burst-loss", "jitter",
    "fading", "reordering", "outages", "geostationary", "low-orbit",
};

/* The tunnel's headers alone take 4%. */
START_TEST(a_flow_gets_most_of_what_it_would_without_the_tunnel)
{
    struct scenario scenario = scenario_for(harmless_families[_i], 1, _i % 2);
    struct scenario_result result = scenario_run(scenario);
    double ratio = result.tunnel.goodput_mbit_s / result.direct.goodput_mbit_s;
    ck_assert_msg(ratio > 0.82, "%s: %.2f on %s", harmless_families[_i], ratio, scenario.link);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_deep_buffer_stays_nearly_empty_at_full_rate_whatever_the_clocks_do,
                        0, 6);
    tcase_add_loop_test(tests, a_radios_loss_is_hidden_from_tcp, UP, DOWN + 1);
    tcase_add_loop_test(tests, a_call_loses_nothing_on_a_lossy_link_and_waits_for_no_repair, UP,
                        DOWN + 1);
    tcase_add_loop_test(tests, a_rival_in_the_same_buffer_neither_starves_us_nor_is_starved, 0, 4);
    tcase_add_loop_test(tests, a_flood_from_inside_is_dropped_by_us_and_not_by_the_link, 0, 6);
    tcase_add_loop_test(tests, a_flow_gets_most_of_what_it_would_without_the_tunnel, 0,
                        (int)COUNT_OF(harmless_families));
}
