/* The link model does what its settings say. */
#include "../unit/suite.h"
#include "link_model.h"

#include <stdlib.h>

static struct link_model models[2];
static struct link_model *const up = &models[0], *const down = &models[1];

static void set(const char *settings)
{
    struct error error;
    ck_assert_msg(link_models_set(models, settings, HOUR, &error), "%s", error.message);
}

static void start(void)
{
    link_models_init(models, HOUR);
}

static void stop(void)
{
    link_models_free(models);
}

/* Times are in ms from the start. -1 is a drop. */
static double offer(size_t size, double ms)
{
    usec_t arrival = link_model_offer(up, size, HOUR + (usec_t)(ms * 1000));
    return arrival == NEVER ? -1 : milliseconds(arrival - HOUR);
}

static bool load(const char *text, struct error *error)
{
    FILE *file = tmpfile();
    ck_assert(file && fputs(text, file) >= 0 && fflush(file) == 0);
    char setting[64];
    snprintf(setting, sizeof setting, "up-trace=/proc/self/fd/%d", fileno(file));
    bool loaded = link_models_set(models, setting, HOUR, error);
    fclose(file);
    return loaded;
}

START_TEST(packets_queue_at_the_rate_until_the_buffer_is_full)
{
    set(_i ? "up-rate=8 delay=10 buffer=200000" : "up-rate=8 delay=10 queue=200");
    for (int i = 1; i <= 200; i++)
        ck_assert_double_eq(offer(1000, 0), 10 + i);
    ck_assert_double_eq(offer(1000, 0), -1);
    ck_assert_double_eq(offer(1000, 1), 211);
    ck_assert_uint_eq(up->counters.overflowed, 1);
    ck_assert_uint_eq(link_model_queued_bytes(up, HOUR + 101 * MILLISECOND), 100000);
    ck_assert_uint_eq(link_model_offer(down, 1000, HOUR), HOUR + 10 * MILLISECOND);
}
END_TEST

START_TEST(small_packets_share_an_opportunity_and_the_trace_repeats)
{
    struct error error;
    ck_assert(load("5\n5\n20\n", &error));
    static const double arrivals[] = {5, 5, 5, 20, 25, 25, 25, 40, 40};
    for (size_t i = 0; i < COUNT_OF(arrivals); i++)
        ck_assert_double_eq(offer(1000, 1), arrivals[i]);
    ck_assert_double_eq(offer(100, 45.5), 60);
    ck_assert_double_eq(link_model_capacity(up, HOUR, HOUR + SECOND), 50 * 4500);
}
END_TEST

START_TEST(a_fading_link_spans_a_decade_stalls_and_can_be_written_out)
{
    set("fade=50 fade-range=30 seed=7");
    double least = 1e9, most = 0;
    unsigned stalled = 0;
    for (usec_t at = HOUR; at < HOUR + 2 * MINUTE; at += 100 * MILLISECOND) {
        double mbit_s = link_model_capacity(down, at, at + 100 * MILLISECOND) * 8 / 1e5;
        stalled += mbit_s == 0;
        least = mbit_s > 0 ? MIN(least, mbit_s) : least;
        most = MAX(most, mbit_s);
    }
    ck_assert(stalled > 0 && most > 10 * least && most < 51);

    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    rate_trace_write(&down->trace, file);
    fclose(file);
    struct error error;
    ck_assert(load(text, &error));
    free(text);
    ck_assert_double_eq(link_model_capacity(up, HOUR + SECOND, HOUR + MINUTE),
                        link_model_capacity(down, HOUR + SECOND, HOUR + MINUTE));
}
END_TEST

START_TEST(a_policer_passes_its_burst_and_then_its_rate)
{
    set("police=4 police-burst=10000");
    for (int ms = 0; ms <= 1000; ms++)
        offer(1000, ms);
    ck_assert_uint_eq(up->counters.packets - up->counters.policed, 10 + 500);
}
END_TEST

START_TEST(loss_has_its_share_and_comes_singly_or_in_bursts)
{
    set(_i ? "burst=5 burst-length=10" : "loss=5");
    double bursts = 0;
    bool lost = false;
    for (int ms = 0; ms < 200000; ms++) {
        bool was_lost = lost;
        lost = offer(100, ms) < 0;
        bursts += lost && !was_lost;
    }
    ck_assert_double_eq_tol((double)up->counters.lost, 10000, 1500);
    ck_assert_double_eq_tol((double)up->counters.lost / bursts, _i ? 10 : 1, _i ? 2 : 0.1);
}
END_TEST

START_TEST(only_reordering_changes_the_order)
{
    static const char *const cases[] = {"jitter=20", "step=20 step-every=100",
                                        "reorder=10 reorder-delay=20"};
    set(cases[_i]);
    double last = 0, least = 1e9, most = 0;
    bool overtaken = false;
    for (int ms = 0; ms < 10000; ms++) {
        double arrival = offer(100, ms);
        overtaken |= arrival < last;
        last = arrival;
        least = MIN(least, arrival - ms);
        most = MAX(most, arrival - ms);
    }
    ck_assert(overtaken == (_i == 2) && least < 2 && most > 18 && most <= 20);
}
END_TEST

START_TEST(an_outage_drops_and_a_stall_holds)
{
    set("outage=10 outage-after=100 stall=50 stall-after=200 stall-every=1000 mtu=1400");
    static const double cases[][2] = {{99, 99},   {100, -1},    {110, 110},  {210, 250},
                                      {250, 250}, {1105, 1105}, {1200, 1250}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_double_eq(offer(1400, cases[i][0]), cases[i][1]);
    ck_assert_double_eq(offer(1401, 2000), -1);
}
END_TEST

START_TEST(bad_settings_and_traces_are_refused)
{
    static const char *const settings[] = {"speed=1",     "rate",      "rate=",  "rate=1x",
                                           "up-loss=101", "delay=nan", "trace=/"};
    static const char *const traces[] = {"", "0\n", "2\n1\n", "1 2\n", "-1\n"};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        ck_assert_msg(!link_models_set(models, settings[i], HOUR, &error), "%s", settings[i]);
    for (size_t i = 0; i < COUNT_OF(traces); i++)
        ck_assert_msg(!load(traces[i], &error), "%s", traces[i]);
    ck_assert_double_eq(offer(1500, 0), 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, packets_queue_at_the_rate_until_the_buffer_is_full, 0, 2);
    tcase_add_test(tests, small_packets_share_an_opportunity_and_the_trace_repeats);
    tcase_add_test(tests, a_fading_link_spans_a_decade_stalls_and_can_be_written_out);
    tcase_add_test(tests, a_policer_passes_its_burst_and_then_its_rate);
    tcase_add_loop_test(tests, loss_has_its_share_and_comes_singly_or_in_bursts, 0, 2);
    tcase_add_loop_test(tests, only_reordering_changes_the_order, 0, 3);
    tcase_add_test(tests, an_outage_drops_and_a_stall_holds);
    tcase_add_test(tests, bad_settings_and_traces_are_refused);
}
