/* The file that keeps when clients were last seen, and the supervisor's store of it. */
#include "config_files.h"

#include "daemon/ipc_last_seen.h"
#include "daemon/supervisor/last_seen_store.h"

#define HEADING "dtlsvpn last-seen 1\n"

static struct config server;
static struct last_seen_table stored;
static struct error error;

static void set_up(void)
{
    scratch_enter();
    setenv("STATE_DIRECTORY", "state", 1);
}

static void tear_down(void)
{
    free(server.clients);
    free(stored.items);
    server = (struct config){0};
    stored = (struct last_seen_table){0};
    scratch_leave();
}

/* Their ids are 1 and up. */
static struct last_seen_store *store_for(const char *file, size_t count)
{
    free(server.clients);
    server.clients = calloc(count, sizeof *server.clients);
    server.client_count = count;
    for (size_t i = 0; i < count; i++) {
        struct writer pin = writer_of(server.clients[i].credentials.pins[0].bytes, 8);
        write_number(&pin, i + 1, 8);
    }
    struct last_seen_store *store = last_seen_store_new(EV_DEFAULT, file);
    ck_assert(store && last_seen_store_set_clients(store, &server));
    return store;
}

static bool report(struct last_seen_store *store, uint64_t id, int64_t time)
{
    uint8_t memory[LAST_SEEN_RECORD_SIZE];
    struct writer writer = writer_of(memory, sizeof memory);
    last_seen_record_write(&writer, &(struct last_seen){id, time, 7});
    return last_seen_store_take(store, writer_bytes(&writer));
}

static bool read_file(const char *path)
{
    free(stored.items);
    stored = (struct last_seen_table){0};
    return last_seen_read(path, &stored, &error);
}

static int64_t time_of(uint64_t id)
{
    const struct last_seen *seen = last_seen_find(&stored, id);
    return seen ? seen->time : 0;
}

START_TEST(good_lines_of_a_damaged_file_count)
{
    ck_assert(read_file("absent") && stored.count == 0);
    write_file("good", HEADING "00000000000000ff 1700000000 1800000000\n0000000000000001 5 0\n");
    ck_assert(read_file("good") && time_of(1) == 5 && time_of(255) == 1700000000);
    ck_assert_int_eq(last_seen_find(&stored, 255)->certificate_expires, 1800000000);
    write_file("bad", HEADING "x\n0000000000000001 5 0\n0000000000000002 -5 0\n0000000000000003 5");
    ck_assert(!read_file("bad") && stored.count == 1 && time_of(1) == 5);
    write_file("later", "dtlsvpn last-seen 2\n0000000000000001 5 0\n");
    ck_assert(!read_file("later") && stored.count == 0);
}
END_TEST

START_TEST(most_clients_are_kept_and_only_registered_ones)
{
    struct last_seen_store *store = store_for("a.conf", CLIENTS_MAX);
    for (uint64_t id = 1; id <= CLIENTS_MAX + 100; id++)
        quick_assert(report(store, id, (int64_t)id));
    last_seen_store_stop(store);
    ck_assert(read_file(last_seen_path("a.conf").text));
    ck_assert(stored.count == CLIENTS_MAX && time_of(CLIENTS_MAX) == CLIENTS_MAX);

    store = store_for("a.conf", 2);
    ck_assert(report(store, 1, 1000));
    last_seen_store_stop(store);
    ck_assert(read_file(last_seen_path("a.conf").text));
    ck_assert(stored.count == 2 && time_of(1) == 1000 && time_of(2) == 2);
}
END_TEST

START_TEST(daemons_share_the_folder_and_even_a_file)
{
    struct last_seen_store *stores[] = {store_for("a/server.conf", 3),
                                        store_for("a/server.conf", 3),
                                        store_for("b/server.conf", 3)};
    ck_assert(report(stores[0], 1, 100) && report(stores[1], 2, 200) && report(stores[2], 1, 300));
    /* By a clock that was wrong, and then right. */
    ck_assert(report(stores[0], 3, LAST_SEEN_TIME_MAX) && report(stores[1], 3, 400));
    for (size_t i = 0; i < COUNT_OF(stores); i++)
        last_seen_store_stop(stores[i]);
    ck_assert(read_file(last_seen_path("a/server.conf").text));
    ck_assert(time_of(1) == 100 && time_of(2) == 200 && time_of(3) == 400);
    ck_assert(read_file(last_seen_path("b/server.conf").text));
    ck_assert(time_of(1) == 300 && stored.count == 1);
}
END_TEST

START_TEST(malformed_report_is_refused)
{
    struct last_seen_store *store = store_for("a.conf", 1);
    uint8_t body[LAST_SEEN_RECORD_SIZE] = {0};
    ck_assert(last_seen_store_take(store, (struct bytes){body, sizeof body}));
    ck_assert(!last_seen_store_take(store, (struct bytes){body, sizeof body - 1}));
    body[8] = 0xff;
    ck_assert(!last_seen_store_take(store, (struct bytes){body, sizeof body}));
    last_seen_store_stop(store);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, good_lines_of_a_damaged_file_count);
    tcase_add_test(tests, most_clients_are_kept_and_only_registered_ones);
    tcase_add_test(tests, daemons_share_the_folder_and_even_a_file);
    tcase_add_test(tests, malformed_report_is_refused);
}
