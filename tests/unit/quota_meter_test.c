/* Counting against quotas, with this file's own clocks and supervisor. */
#include "captured_log.h"

#include "daemon/worker/quota_meter.h"

#include "dtlsvpn/host/io/clock.h"

#include <stdio.h>

enum { LIMIT = 1000000, DAY_SECONDS = 86400 };

/* In 2028, which is a leap year. */
static const int64_t february_1 = 1832976000, march_1 = 1835481600, april_1 = 1838160000;

static usec_t now;
static int64_t calendar;
static struct runtime worker;
static struct quota_meter *meter;
static struct ipc_quota quotas[2];
static struct usage stored; /* of the first quota */
static unsigned reports;
static char events[256];

usec_t clock_now(void)
{
    return now;
}

double clock_calendar(void)
{
    return (double)calendar;
}

void runtime_send(struct runtime *runtime, enum to_supervisor type, struct bytes body)
{
    uint32_t id;
    struct usage usage;
    quick_assert(runtime == &worker && type == TO_SUPERVISOR_USAGE);
    quick_assert(usage_report_read(body, &id, &usage));
    if (id == quotas[0].id)
        stored = usage;
    reports++;
}

static void note(const char *word)
{
    size_t size = strlen(events);
    snprintf(events + size, sizeof events - size, "%s%s", size > 0 ? " " : "", word);
}

static void on_event(void *context, const struct event *event)
{
    (void)context;
    note(event_name(event->kind));
}

static void on_change(void *context)
{
    (void)context;
    note("change");
}

static void expect_events(const char *expected)
{
    ck_assert_str_eq(events, expected);
    events[0] = '\0';
}

/* Also a restart, from what was stored. */
static void start(enum quota_period period)
{
    quota_meter_free(meter);
    meter = quota_meter_new(&worker, (struct quota_meter_callbacks){on_event, on_change, NULL});
    quotas[0] = (struct ipc_quota){1, {"wwan0", period, LIMIT}, stored, "file", ""};
    quota_meter_set(meter, quotas, 1);
    events[0] = '\0';
}

static void set_up(void)
{
    now = HOUR;
    calendar = february_1 + INT64_C(10) * DAY_SECONDS;
    stored = (struct usage){.time = calendar};
    worker.loop = ev_loop_new(EVFLAG_NOENV);
}

static void tear_down(void)
{
    quota_meter_free(meter);
    ev_loop_destroy(worker.loop);
}

static void carry(const char *link, uint64_t bytes)
{
    quota_meter_add(meter, quota_meter_match(meter, link), bytes);
    ev_invoke_pending(worker.loop);
}

static void set_calendar(int64_t time)
{
    calendar = time;
    quota_meter_review(meter);
}

static void pass(int64_t seconds)
{
    now += (usec_t)seconds * SECOND;
    set_calendar(calendar + seconds);
}

static const struct quota_view *view(size_t index)
{
    static struct quota_view described;
    ck_assert(quota_meter_describe(meter, index, &described));
    return &described;
}

START_TEST(it_warns_and_is_spent_at_the_very_byte)
{
    start(QUOTA_TOTAL);
    carry("eth0", LIMIT);
    carry("wwan0", 799999);
    expect_events("");
    carry("wwan0", 1);
    expect_events("quota_warning");
    carry("wwan0", 199999);
    ck_assert_ptr_null(quota_meter_find_spent(meter, "wwan0"));
    carry("wwan0", 1);
    expect_events("quota_spent change");
    ck_assert(quota_meter_find_spent(meter, "wwan0") && !quota_meter_find_spent(meter, "eth0"));
    ck_assert_uint_eq(stored.bytes, LIMIT);

    pass(INT64_C(400) * DAY_SECONDS);
    expect_events("");
    ck_assert(view(0)->spent && view(0)->resets_at == 0);
}
END_TEST

START_TEST(links_share_a_patterns_quota_and_count_against_each_of_theirs)
{
    start(QUOTA_MONTH);
    quotas[1] = (struct ipc_quota){2, {"ww*", QUOTA_DAY, 300}, stored, "file", ""};
    quota_meter_set(meter, quotas, 2);
    carry("wwan0", 100);
    carry("wwan1", 200);
    ck_assert(view(0)->used_bytes == 100 && view(1)->used_bytes == 300);
    ck_assert(quota_meter_find_spent(meter, "wwan0") && quota_meter_find_spent(meter, "wwan1"));
}
END_TEST

START_TEST(a_new_limit_keeps_the_count_and_a_new_id_does_not)
{
    start(QUOTA_MONTH);
    carry("wwan0", 500);
    quotas[0].quota.limit_bytes = 400;
    quota_meter_set(meter, quotas, 1);
    expect_events("quota_warning quota_spent change");
    ck_assert_uint_eq(stored.bytes, 500);
    quotas[0].quota.limit_bytes = 1000;
    quota_meter_set(meter, quotas, 1);
    expect_events("quota_available change");
    carry("wwan0", 500);
    expect_events("quota_warning quota_spent change");

    quotas[0].id++;
    quota_meter_set(meter, quotas, 1);
    expect_events("quota_available change");
    ck_assert_uint_eq(view(0)->used_bytes, 0);
    carry("wwan0", 1000);
    quota_meter_set(meter, quotas, 0);
    expect_events("quota_warning quota_spent change quota_available change");
}
END_TEST

START_TEST(a_crash_loses_under_a_hundredth_and_a_trickle_is_seldom_written)
{
    start(QUOTA_TOTAL);
    for (uint64_t bytes = 1000; bytes <= LIMIT / 2; bytes += 1000) {
        carry("wwan0", 1000);
        quick_assert(bytes - stored.bytes < LIMIT / 100);
    }
    ck_assert_uint_eq(reports, 50);

    reports = 0;
    for (int second = 0; second < DAY_SECONDS; second += 10) {
        carry("wwan0", 1);
        pass(10);
        quick_assert(LIMIT / 2 + (uint64_t)second / 10 - stored.bytes + 1 <= 60);
    }
    ck_assert_uint_le(reports, 24 * 6 + 10);
    pass(600);
    reports = 0;
    pass(DAY_SECONDS);
    ck_assert_uint_eq(reports, 0);
}
END_TEST

START_TEST(it_resets_when_the_day_or_month_ends)
{
    calendar = stored.time = march_1 - 2;
    start(_i == 0 ? QUOTA_DAY : QUOTA_MONTH);
    carry("wwan0", LIMIT);
    pass(1);
    expect_events("quota_warning quota_spent change");
    ck_assert_int_eq(view(0)->resets_at, march_1);
    pass(1);
    expect_events("quota_available change");
    ck_assert(stored.bytes == 0 && stored.time == march_1);
    ck_assert_int_eq(view(0)->resets_at, _i == 0 ? march_1 + DAY_SECONDS : april_1);
}
END_TEST

START_TEST(a_restart_keeps_the_count_only_within_its_period)
{
    stored.incomplete = true;
    start(QUOTA_MONTH);
    carry("wwan0", 5);
    calendar = february_1;
    start(QUOTA_MONTH);
    ck_assert_uint_eq(view(0)->used_bytes, 5);
    expect_within(view(0)->problem, "file.damaged");
    calendar = march_1;
    start(QUOTA_MONTH);
    ck_assert(view(0)->used_bytes == 0 && view(0)->problem[0] == '\0');
}
END_TEST

START_TEST(a_clock_that_strays_and_is_put_right_changes_nothing)
{
    const int64_t wrong[] = {60, february_1 - 1, march_1, april_1 + 1000000000}, right = calendar;
    start(QUOTA_MONTH);
    carry("wwan0", 100);
    set_calendar(wrong[_i]);
    carry("wwan0", 20);
    set_calendar(right);
    ck_assert_uint_eq(view(0)->used_bytes, 120);
    set_calendar(march_1);
    ck_assert_uint_eq(view(0)->used_bytes, 0);
}
END_TEST

START_TEST(a_clock_that_is_behind_at_boot_neither_resets_nor_recalls_a_period)
{
    start(QUOTA_MONTH);
    carry("wwan0", LIMIT);
    set_calendar(march_1);
    carry("wwan0", 100);

    calendar = _i == 0 ? 60 : march_1 - 3600;
    start(QUOTA_MONTH);
    carry("wwan0", 20);
    ck_assert_uint_eq(view(0)->used_bytes, 120);
    expect_within(view(0)->problem, "clock");
    set_calendar(march_1 + 60);
    ck_assert(view(0)->used_bytes == 120 && view(0)->problem[0] == '\0');
}
END_TEST

START_TEST(without_a_clock_a_period_ends_after_so_much_running)
{
    start(QUOTA_DAY);
    carry("wwan0", LIMIT);
    for (int half = 0; half < 2; half++) {
        calendar = 60;
        start(QUOTA_DAY);
        ck_assert(view(0)->spent);
        pass(DAY_SECONDS / 2);
    }
    expect_events("quota_available change");
}
END_TEST

START_TEST(what_was_counted_before_the_clock_was_first_set_stays)
{
    calendar = stored.time = 60;
    start(QUOTA_DAY);
    carry("wwan0", 100);
    set_calendar(march_1);
    ck_assert_uint_eq(view(0)->used_bytes, 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, it_warns_and_is_spent_at_the_very_byte);
    tcase_add_test(tests, links_share_a_patterns_quota_and_count_against_each_of_theirs);
    tcase_add_test(tests, a_new_limit_keeps_the_count_and_a_new_id_does_not);
    tcase_add_test(tests, a_crash_loses_under_a_hundredth_and_a_trickle_is_seldom_written);
    tcase_add_loop_test(tests, it_resets_when_the_day_or_month_ends, 0, 2);
    tcase_add_test(tests, a_restart_keeps_the_count_only_within_its_period);
    tcase_add_loop_test(tests, a_clock_that_strays_and_is_put_right_changes_nothing, 0, 4);
    tcase_add_loop_test(tests, a_clock_that_is_behind_at_boot_neither_resets_nor_recalls_a_period,
                        0, 2);
    tcase_add_test(tests, without_a_clock_a_period_ends_after_so_much_running);
    tcase_add_test(tests, what_was_counted_before_the_clock_was_first_set_stays);
}
