/* The audit trail: events for changes to clients, the limit on refusals, and readers that lag. */
#include "suite.h"

#include "daemon/worker/client_changes.h"
#include "daemon/worker/refusal_limit.h"
#include "daemon/worker/subscribers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static char trail[1024];

static void clear_trail(void)
{
    trail[0] = '\0';
}

static void note_event(void *context, const struct event *event)
{
    (void)context;
    snprintf(strchr(trail, '\0'), sizeof trail - strlen(trail), "%s %s: %s\n",
             event_name(event->kind), event->peer, event->reason ?: "-");
}

static void note_count(void *context, const char *peer, uint64_t count)
{
    (void)context;
    snprintf(strchr(trail, '\0'), sizeof trail - strlen(trail), "%s %" PRIu64 "\n",
             peer ?: "strangers", count);
}

START_TEST(each_change_to_a_client_is_an_event)
{
    struct prefix network;
    ck_assert(prefix_parse("10.1.0.0/16", &network));
    struct acl_rule ssh = {.network = network, .first_port = 22, .last_port = 22}, all = ssh;
    all.last_port = 23;
    const struct client_record before[] = {
        {.name = "a"},
        {.name = "c", .allow = {.restricted = true, .rules = &ssh, .rule_count = 1}},
        {.name = "d", .expires = 1700000000},
        {.name = "e", .expired = true},
        {.name = "f"},
        {.name = "g"}};
    const struct client_record after[] = {
        {.name = "b", .subnets = {&network, 1}, .allow.restricted = true},
        {.name = "c", .allow = {.restricted = true, .rules = &all, .rule_count = 1}},
        {.name = "d", .expires = 1700000000, .expired = true},
        {.name = "e", .expired = true},
        {.name = "f",
         .credentials.issued_from = 1,
         .routes = {&network, 1},
         .expires = 1700000000}};
    client_changes_report(
        &(struct client_table){.clients = before, .client_count = COUNT_OF(before)},
        &(struct client_table){.clients = after, .client_count = COUNT_OF(after)}, note_event,
        NULL);
    ck_assert_str_eq(trail, "client_revoked a: -\n"
                            "client_added b: subnet = 10.1.0.0/16; allow = none\n"
                            "client_changed c: allow = 10.1.0.0/16:22-23 (was 10.1.0.0/16:22)\n"
                            "client_expired d: -\n"
                            "client_replaced f: -\n"
                            "client_changed f: route = 10.1.0.0/16 (was none); "
                            "expires = 2023-11-14T22:13:20Z (was never)\n"
                            "client_revoked g: -\n");
}
END_TEST

static unsigned admitted_of_100(struct refusal_limit *limit, const char *peer, usec_t now)
{
    unsigned count = 0;
    for (int i = 0; i < 100; i++)
        count += refusal_limit_admit(limit, peer, now);
    return count;
}

START_TEST(flood_hides_no_client_and_all_that_is_left_out_is_counted)
{
    struct refusal_limit limit = {.on_suppressed = note_count};
    ck_assert_uint_eq(admitted_of_100(&limit, NULL, HOUR), 10);
    ck_assert_uint_eq(admitted_of_100(&limit, "a", HOUR), 3);
    ck_assert_uint_eq(admitted_of_100(&limit, "b", HOUR), 3);
    refusal_limit_advance(&limit, HOUR + SECOND);
    ck_assert_str_eq(trail, "");
    refusal_limit_advance(&limit, HOUR + 5 * SECOND);
    ck_assert_str_eq(trail, "strangers 90\n");

    clear_trail();
    refusal_limit_reset(&limit, "b");
    ck_assert(refusal_limit_admit(&limit, "b", HOUR + 5 * SECOND));
    ck_assert_uint_eq(admitted_of_100(&limit, "a", HOUR + MINUTE), 1);
    refusal_limit_advance(&limit, NEVER);
    ck_assert_str_eq(trail, "b 97\na 97\na 99\n");
    ck_assert_ptr_null(limit.buckets);
}
END_TEST

/* In place of status_json.c, which would need the whole worker. */

enum { EVENT_SIZE = 999 };

char *status_json_event(const struct event *event)
{
    (void)event;
    return memset(calloc(EVENT_SIZE + 1, 1), 'e', EVENT_SIZE);
}

char *status_json_next_part(const struct status_source *source, struct status_cursor *cursor,
                            usec_t now)
{
    (void)source, (void)cursor, (void)now;
    return NULL;
}

START_TEST(reader_that_stalls_is_told_of_its_eviction_and_status_callers_evict_none)
{
    struct subscribers *subscribers = subscribers_new(EV_DEFAULT, NULL, NULL);
    int ends[2], callers[100][2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    subscribers_add_for_events(subscribers, ends[0]);
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, callers[i]), 0);
        subscribers_add_for_status(subscribers, callers[i][0]);
    }
    for (int i = 0; i < 2000; i++)
        subscribers_publish(subscribers, &(struct event){0});
    subscribers_free(subscribers);

    FILE *in = fdopen(ends[1], "r");
    char line[2 * EVENT_SIZE] = "";
    while (fgets(line, sizeof line, in) && line[0] == 'e')
        quick_assert(strlen(line) == EVENT_SIZE + 1);
    ck_assert_str_eq(line, "{\"error\": \"the daemon has dropped this reader of its events: it has "
                           "fallen too far behind\"}\n");
    ck_assert_int_eq(fgetc(in), EOF);
    fclose(in);
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        close(callers[i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, clear_trail, NULL);
    tcase_add_test(tests, each_change_to_a_client_is_an_event);
    tcase_add_test(tests, flood_hides_no_client_and_all_that_is_left_out_is_counted);
    tcase_add_test(tests, reader_that_stalls_is_told_of_its_eviction_and_status_callers_evict_none);
}
