/* The live view's frames, on screens of many sizes. */
#include "sample_status.h"

#include "cmd/dtlsvpn/graphs.h"
#include "cmd/dtlsvpn/sparkline.h"

#include <math.h>
#include <stdlib.h>

#define SERVER "203.0.113.1:4433"

static const struct screen_format ascii = {.rows = 23, .columns = 80};

static struct history history;
static json_t *latest;
static char *frame;

static void show(json_t *status)
{
    json_decref(latest);
    latest = json_incref(status);
    feed(&history, status, SECOND);
}

static void draw(struct screen_format format)
{
    free(frame);
    size_t size;
    FILE *out = open_memstream(&frame, &size);
    ck_assert(graphs_print(&history, latest, "no daemon is running", &format, out));
    fclose(out);
}

static void expect(const char *text)
{
    ck_assert_msg(strstr(frame, text), "'%s' is not in:\n%s", text, frame);
}

static void expect_no(const char *text)
{
    ck_assert_msg(!strstr(frame, text), "'%s' is in:\n%s", text, frame);
}

static void expect_to_fit(struct screen_format format)
{
    size_t rows = 0, column = 0;
    for (const char *at = frame; *at != '\0'; at++) {
        quick_assert(format.unicode || (unsigned char)*at < 0x80);
        column = *at == '\n' ? 0 : column + ((*at & 0xc0) != 0x80);
        rows += *at == '\n';
        quick_assert(column <= format.columns && rows <= format.rows);
    }
}

/* In second n, the first link sends n Mbit/s, the second half of that, and so on. */
static void show_client(json_int_t links, json_int_t seconds, const char *prefix)
{
    for (json_int_t n = 0; n <= seconds; n++) {
        json_int_t bytes = 125000 * n * (n + 1) / 2;
        json_t *status = sample_status("client"), *peer = add_peer(status, "server", "up", bytes);
        json_object_set_new(peer, "multipath", json_string("bond"));
        for (json_int_t i = 0; i < links; i++) {
            char name[32];
            snprintf(name, sizeof name, "%s%d", prefix, (int)i);
            add_path(peer, sample_path(name, SERVER, "active", bytes / (i + 1)));
        }
        show(status);
    }
}

/* Each client sends more than the one before. */
static void show_server(int clients)
{
    for (json_int_t n = 0; n < 2; n++) {
        json_t *status = sample_status("server");
        for (int i = 0; i < clients; i++) {
            char name[32];
            snprintf(name, sizeof name, "bus%04d", i);
            json_t *peer = add_peer(status, name, "up", n * i);
            add_path(peer, sample_path(NULL, "[2001:db8:1234:5678::abcd]:40112", "active", n * i));
        }
        show(status);
    }
}

START_TEST(bars_span_rows_and_tell_zero_from_unknown)
{
    const float samples[] = {15, 8, 7, NAN, 0};
    char rows[64] = "";
    FILE *out = fmemopen(rows, sizeof rows, "w");
    for (size_t row = 0; row < 2; row++)
        sparkline_print_row(&(struct sparkline){samples, COUNT_OF(samples), 2, 15, true}, row, out);
    fclose(out);
    ck_assert_str_eq(rows, "   ▁█"
                           "▁ ███");
}
END_TEST

START_TEST(a_scale_is_the_least_round_number_that_holds_all_samples)
{
    ck_assert_double_eq(sparkline_scale((float[]){NAN, 0}, 2, 10), 10);
    ck_assert_double_eq(sparkline_scale((float[]){20, NAN}, 2, 10), 20);
    ck_assert_double_eq(sparkline_scale((float[]){3, 21}, 2, 10), 50);
    ck_assert_double_eq(sparkline_scale((float[]){501, 3}, 2, 10), 1000);
}
END_TEST

START_TEST(a_frame_has_each_links_values_graphs_and_scales)
{
    show_client(2, 10, "wwan");
    draw((struct screen_format){.rows = 10, .columns = 72, .unicode = true});
    ck_assert_str_eq(frame,
                     "dtlsvpn0: client\n"
                     "mode: bond, 2 active paths\n"
                     "                BIT/S last 13 s     SCALE        NOW last 13 s     SCALE\n"
                     "server      out 10.0M    ▂▂▃▄▅▅▆▇▇█ 10M    rtt  40ms   ▇▇▇▇▇▇▇▇▇▇▇ 50ms\n"
                     "up          in      0    ▁▁▁▁▁▁▁▁▁▁ 10M    loss 0.0%   ▁▁▁▁▁▁▁▁▁▁▁ 1%\n"
                     "wwan0       out 10.0M    ▂▂▃▄▅▅▆▇▇█ 10M    rtt  40ms   ▇▇▇▇▇▇▇▇▇▇▇ 50ms\n"
                     "active      in   1.0M    ▁▁▁▁▁▁▁▂▂▂ 10M    loss 0.0%   ▁▁▁▁▁▁▁▁▁▁▁ 1%\n"
                     "wwan1       out  5.0M    ▁▂▂▂▃▃▃▄▄▅ 10M    rtt  40ms   ▇▇▇▇▇▇▇▇▇▇▇ 50ms\n"
                     "active      in   500k    ▁▁▁▁▁▁▁▁▁▁ 10M    loss 0.0%   ▁▁▁▁▁▁▁▁▁▁▁ 1%\n");
}
END_TEST

START_TEST(eight_links_fit_a_standard_terminal)
{
    show_client(8, 30, "wwp0s20f0u1i1é");
    draw(ascii);
    expect_to_fit(ascii);
    expect("\nwwp0s20f0u1i1?0 ");
    expect("\nwwp0s20f0u1i1?7 ");
}
END_TEST

START_TEST(a_frame_follows_the_size_of_the_screen)
{
    show_client(3, HISTORY_SAMPLES, "wwan");
    for (size_t rows = 11; rows < 60; rows++) {
        for (size_t columns = 46; columns < 320; columns += 7) {
            struct screen_format format = {.rows = rows, .columns = columns, .unicode = true};
            draw(format);
            expect_to_fit(format);
        }
    }
    expect("last 120 s");
    draw((struct screen_format){.columns = 1});
    expect("wwan2");
}
END_TEST

START_TEST(links_that_have_gone_are_shown_only_if_there_is_room)
{
    show_client(8, 2, "ppp");
    show_client(8, 2, "wwan");
    draw((struct screen_format){.rows = 40, .columns = 80});
    expect("\ngone ");
    draw(ascii);
    expect_to_fit(ascii);
    expect("wwan7");
    expect_no("ppp");
}
END_TEST

START_TEST(a_spent_link_is_marked_and_its_quota_explained)
{
    show_client(2, 2, "wwan");
    json_object_set_new(latest, "quotas",
                        json_pack("[{ss si si sb ss}]", "link", "w*1", "limit_bytes", 1000,
                                  "used_bytes", 1000, "spent", true, "remedy",
                                  "raise or remove `quota` in the profile, or delete its usage "
                                  "file, and then run `dtlsvpn reload`"));
    draw(ascii);
    expect_to_fit(ascii);
    expect("\nactive ");
    expect("\nspent ");
    expect("\n    then run `dtlsvpn reload`\n");
}
END_TEST

START_TEST(the_graphs_stay_while_the_daemon_is_away)
{
    show_client(1, 5, "wwan");
    show(NULL);
    draw(ascii);
    expect("no daemon is running\n");
    expect("#  5M");
    expect_no("active");
}
END_TEST

START_TEST(a_server_shows_the_addresses_of_a_few_clients)
{
    show_server(2);
    draw(ascii);
    expect_to_fit(ascii);
    expect("\nbus0001 ");
    expect("::abcd]:40112 ");
}
END_TEST

START_TEST(a_server_shows_the_busiest_of_many_clients_by_name)
{
    show_server(5000);
    draw(ascii);
    expect_to_fit(ascii);
    expect("\nbus4990 ");
    ck_assert(strstr(frame, "\nbus4990 ") < strstr(frame, "\nbus4999 "));
    expect("and 4990 more");
}
END_TEST

static void free_all(void)
{
    history_free(&history);
    json_decref(latest);
    free(frame);
    latest = NULL;
    frame = NULL;
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, free_all);
    tcase_add_test(tests, bars_span_rows_and_tell_zero_from_unknown);
    tcase_add_test(tests, a_scale_is_the_least_round_number_that_holds_all_samples);
    tcase_add_test(tests, a_frame_has_each_links_values_graphs_and_scales);
    tcase_add_test(tests, eight_links_fit_a_standard_terminal);
    tcase_add_test(tests, a_frame_follows_the_size_of_the_screen);
    tcase_add_test(tests, links_that_have_gone_are_shown_only_if_there_is_room);
    tcase_add_test(tests, a_spent_link_is_marked_and_its_quota_explained);
    tcase_add_test(tests, the_graphs_stay_while_the_daemon_is_away);
    tcase_add_test(tests, a_server_shows_the_addresses_of_a_few_clients);
    tcase_add_test(tests, a_server_shows_the_busiest_of_many_clients_by_name);
}
