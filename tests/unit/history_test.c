/* From a series of statuses to each link's samples. */
#include "sample_status.h"

#include <math.h>
#include <stdio.h>

#define SERVER "203.0.113.1:4433"

static struct history history;
static json_t *status, *peer;

static void begin(const char *state)
{
    status = sample_status("client");
    peer = add_peer(status, "server", state, 0);
}

static void feed_one_link(const char *link, json_int_t tx_bytes, usec_t after)
{
    begin("up");
    add_path(peer, sample_path(link, SERVER, "active", tx_bytes));
    feed(&history, status, after);
}

static const float *samples(size_t link, enum measure measure)
{
    ck_assert_uint_lt(link, history.peers->link_count);
    return history.peers->links[link]->samples[measure];
}

START_TEST(a_rate_is_the_growth_of_a_counter_over_the_time_that_has_passed)
{
    feed_one_link("wwan0", 5000000, SECOND);
    feed_one_link("wwan0", 5001000, SECOND);
    feed_one_link("wwan0", 5003500, 1250 * MILLISECOND);
    ck_assert_float_eq(samples(0, MEASURE_OUT)[0], 16000);
    ck_assert_float_eq(samples(0, MEASURE_OUT)[1], 8000);
    ck_assert_float_nan(samples(0, MEASURE_OUT)[2]);
    ck_assert_float_eq(samples(0, MEASURE_IN)[0], 1600);
    ck_assert_float_eq_tol(samples(0, MEASURE_RTT)[2], 0.04F, 1e-6F);
}
END_TEST

START_TEST(a_pause_is_filled_with_its_average)
{
    feed_one_link("wwan0", 0, SECOND);
    feed_one_link("wwan0", 3000, 3 * SECOND);
    ck_assert_float_eq(samples(0, MEASURE_OUT)[2], 8000);
    ck_assert_float_nan(samples(0, MEASURE_OUT)[3]);
    feed_one_link("wwan0", 3000 + 3600, HOUR);
    ck_assert_float_eq(samples(0, MEASURE_OUT)[HISTORY_SAMPLES - 1], 8);
}
END_TEST

START_TEST(a_counter_that_restarts_counts_from_zero)
{
    feed_one_link("wwan0", 5000000, SECOND);
    feed_one_link("wwan0", 100, SECOND);
    ck_assert_float_eq(samples(0, MEASURE_OUT)[0], 800);
}
END_TEST

START_TEST(counts_that_return_after_a_reconnection_make_no_spike)
{
    feed_one_link("wwan0", 5000000, SECOND);
    begin("connecting");
    add_path(peer, sample_path("wwan0", SERVER, "probing", 0));
    feed(&history, status, SECOND);
    feed_one_link("wwan0", 5000100, SECOND);
    ck_assert_float_nan(samples(0, MEASURE_OUT)[0]);
}
END_TEST

START_TEST(a_daemon_that_is_away_leaves_a_gap)
{
    feed_one_link("wwan0", 0, SECOND);
    feed_one_link("wwan0", 1000, SECOND);
    feed(&history, NULL, SECOND);
    feed_one_link("wwan0", 9000000, SECOND);
    feed_one_link("wwan0", 9002000, SECOND);
    const float *rates = samples(0, MEASURE_OUT);
    ck_assert(rates[0] == 16000 && isnan(rates[1]) && isnan(rates[2]) && rates[3] == 8000);
}
END_TEST

START_TEST(a_link_has_the_bytes_of_all_its_paths_and_the_delay_of_the_best)
{
    for (json_int_t i = 0; i < 2; i++) {
        begin("up");
        add_path(peer, sample_path("wwan0", "[2001:db8::1]:4433", "standby", 100 * i));
        json_t *active = add_path(peer, sample_path("wwan0", SERVER, "active", 1000 * i));
        json_object_set_new(active, "rtt_ms", json_real(500));
        if (i == 1)
            add_path(peer, sample_path("wwan0", "203.0.113.2:4433", "down", 7000000));
        feed(&history, status, SECOND);
    }
    ck_assert_uint_eq(history.peers->link_count, 1);
    ck_assert_str_eq(history.peers->links[0]->state, "active");
    ck_assert_float_eq(samples(0, MEASURE_OUT)[0], 8800);
    ck_assert_float_eq(samples(0, MEASURE_RTT)[0], 0.5F);
}
END_TEST

START_TEST(a_link_that_goes_keeps_its_place_for_a_while)
{
    feed_one_link("wlan0", 0, SECOND);
    for (size_t i = 1; i < HISTORY_GONE_SAMPLES; i++)
        feed_one_link("wwan0", 0, SECOND);
    ck_assert_str_eq(history.peers->links[0]->state, "gone");
    ck_assert_float_nan(samples(0, MEASURE_RTT)[0]);
    ck_assert(samples(0, MEASURE_RTT)[HISTORY_GONE_SAMPLES - 1] > 0);
    feed_one_link("wwan0", 0, SECOND);
    ck_assert_uint_eq(history.peers->link_count, 1);
    ck_assert_str_eq(history.peers->links[0]->name, "wwan0");
}
END_TEST

START_TEST(links_that_have_gone_make_room_for_new_ones)
{
    char name[16];
    for (unsigned i = 0; i <= CLIENT_ADDRESSES_MAX; i++) {
        snprintf(name, sizeof name, "ppp%u", i);
        feed_one_link(name, 0, SECOND);
    }
    ck_assert_str_eq(history.peers->links[history.peers->link_count - 1]->name, name);
}
END_TEST

static void feed_clients(unsigned connected)
{
    status = sample_status("server");
    for (unsigned i = 0; i < 100; i++) {
        char name[16];
        snprintf(name, sizeof name, "bus%u", i);
        peer = add_peer(status, name, i < connected ? "up" : "down", 0);
        add_path(peer, sample_path(NULL, "198.51.100.7:4000", "active", 0));
    }
    feed(&history, status, SECOND);
}

START_TEST(a_server_keeps_connected_clients_and_the_addresses_of_only_a_few)
{
    feed_clients(HISTORY_PEERS_WITH_LINKS);
    ck_assert_str_eq(history.peers->links[0]->name, "198.51.100.7:4000");
    feed_clients(HISTORY_PEERS_WITH_LINKS + 1);
    ck_assert_uint_eq(HASH_COUNT(history.peers), HISTORY_PEERS_WITH_LINKS + 1);
    ck_assert_uint_eq(history.peers->link_count, 0);
    feed_clients(1);
    ck_assert_uint_eq(HASH_COUNT(history.peers), 1);
    ck_assert_uint_eq(history.peers->link_count, 1);
}
END_TEST

static void free_history(void)
{
    history_free(&history);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, free_history);
    tcase_add_test(tests, a_rate_is_the_growth_of_a_counter_over_the_time_that_has_passed);
    tcase_add_test(tests, a_pause_is_filled_with_its_average);
    tcase_add_test(tests, a_counter_that_restarts_counts_from_zero);
    tcase_add_test(tests, counts_that_return_after_a_reconnection_make_no_spike);
    tcase_add_test(tests, a_daemon_that_is_away_leaves_a_gap);
    tcase_add_test(tests, a_link_has_the_bytes_of_all_its_paths_and_the_delay_of_the_best);
    tcase_add_test(tests, a_link_that_goes_keeps_its_place_for_a_while);
    tcase_add_test(tests, links_that_have_gone_make_room_for_new_ones);
    tcase_add_test(tests, a_server_keeps_connected_clients_and_the_addresses_of_only_a_few);
}
