/* Has one entry for each client, whatever the worker reports. A child writes the file, since it
 * waits for the disk. */
#include "last_seen_store.h"

#include "timer.h"

#include "daemon/ipc_last_seen.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/process/child.h"

#include <stdlib.h>

#define WRITE_TIMEOUT (30 * SECOND)
#define STOP_TIMEOUT  (5 * SECOND)

/* A long report comes in parts. */
static const ev_tstamp settle_seconds = 0.1;
static const ev_tstamp retry_seconds = 60;

struct last_seen_store {
    struct ev_loop *loop;
    struct last_seen_path path;
    struct last_seen_table table;
    bool unsaved;
    bool failing; /* and it has said so */
    struct child writer;
    ev_timer write_due;
};

static int write_file(void *context, void *result)
{
    struct last_seen_store *store = context;
    return last_seen_write(store->path.text, &store->table, result) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void take_failure(struct last_seen_store *store, const char *cause)
{
    if (!store->failing)
        log_line("warning: a restart would forget when clients were last seen: %s", cause);
    store->failing = store->unsaved = true;
    timer_schedule(store->loop, &store->write_due, retry_seconds);
}

static void on_written(void *context)
{
    struct last_seen_store *store = context;
    const struct error *error = store->writer.result;
    if (store->writer.status == 0) {
        store->failing = false;
        timer_schedule(store->loop, &store->write_due, last_seen_pause_seconds(store->table.count));
    } else {
        take_failure(store,
                     error->message[0] != '\0' ? error->message : "the disk does not respond");
    }
    child_release(&store->writer);
}

static void write_unsaved(struct last_seen_store *store)
{
    if (!store->unsaved || store->writer.pid != 0)
        return;
    store->unsaved = false;
    struct child_job job = {.name = "dtlsvpn-seen",
                            .run = write_file,
                            .done = on_written,
                            .context = store,
                            .result_size = sizeof(struct error),
                            .timeout = WRITE_TIMEOUT};
    struct error error;
    if (!child_start(&store->writer, store->loop, &job, &error))
        take_failure(store, error.message);
}

static void on_write_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    write_unsaved(timer->data);
}

bool last_seen_store_take(struct last_seen_store *store, struct bytes report)
{
    struct reader reader = reader_of(report);
    while (!reader_done(&reader)) {
        struct last_seen reported;
        if (!last_seen_record_read(&reader, &reported))
            return false;
        /* An unknown id is that of a client that has just been revoked. */
        struct last_seen *kept = last_seen_find(&store->table, reported.id);
        if (kept)
            *kept = reported;
        store->unsaved |= kept != NULL;
    }
    if (store->unsaved && store->writer.pid == 0)
        timer_schedule(store->loop, &store->write_due, settle_seconds);
    return true;
}

const struct last_seen_table *last_seen_store_set_clients(struct last_seen_store *store,
                                                          const struct config *config)
{
    struct last_seen_table fresh = {calloc(config->client_count + 1, sizeof *fresh.items),
                                    config->client_count};
    if (!fresh.items)
        return NULL;
    for (size_t i = 0; i < fresh.count; i++) {
        uint64_t id = last_seen_id(&config->clients[i].credentials);
        const struct last_seen *known = last_seen_find(&store->table, id);
        fresh.items[i] = known ? *known : (struct last_seen){.id = id};
    }
    last_seen_sort(&fresh);
    free(store->table.items);
    store->table = fresh;
    return &store->table;
}

struct last_seen_store *last_seen_store_new(struct ev_loop *loop, const char *config_file)
{
    struct last_seen_store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    store->loop = loop;
    store->path = last_seen_path(config_file);
    ev_init(&store->write_due, on_write_due);
    store->write_due.data = store;
    struct error error;
    if (!last_seen_read(store->path.text, &store->table, &error))
        log_line("warning: clients may wrongly show as never seen: %s", error.message);
    return store;
}

static void await_writer(struct last_seen_store *store)
{
    if (store->writer.pid == 0)
        return;
    child_wait(&store->writer, STOP_TIMEOUT);
    on_written(store);
}

void last_seen_store_stop(struct last_seen_store *store)
{
    if (!store)
        return;
    await_writer(store);
    write_unsaved(store);
    await_writer(store);
    ev_timer_stop(store->loop, &store->write_due);
    free(store->table.items);
    free(store);
}
